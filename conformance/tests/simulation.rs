//! The fault simulator: a fixed set of seeds, and proof that it can fail.

use clap::ValueEnum;
use syncline_conformance::simulation::{Plant, Promise, Tally, simulate, trace};

#[test]
fn the_promise_holds_and_the_runs_exercise_everything() {
    let mut tally = Tally::default();
    // The rarest events take a few hundred seeds. That of 246 is an import with history.
    for (count, seed) in (1..).zip([246].into_iter().chain(0..1000)) {
        tally += simulate(seed, None).unwrap_or_else(|failure| panic!("{failure}"));
        if count > 200 && tally.counts().all(|(times, _)| times > 0) {
            return;
        }
    }
    panic!("something never happened: {tally}");
}

#[test]
fn rare_runs_keep_the_promise() {
    let seeds = [
        518,   // A count of waiting saves that outlives its batch.
        1478,  // Typing while an edit of a prediction is hidden.
        1661,  // Discarding a draft in the midst of a rebase.
        2616,  // An answer that is for another copy's body.
        3405,  // The authors of a text that reverts have made twice.
        6983,  // A draft on one copy that the other sends late.
        7866,  // A counter that two copies rebase differently.
        9321,  // The same after a restore.
        10315, // A prediction that a copy has had accepted, whose dependents come back.
        12102, // A page of differences from a named version.
        17289, // A writer id whose bytes spell a character.
        23646, // A deletion that a restore undoes before its owner has the reply.
        24071, // An answer that comes once the next round has begun.
        39163, // A revocation that the other hub has read, and is slow to apply.
        45327, // An insertion that a copy has rebased its later ones over.
        50148, // An accepted save that an excerpt has cut, ahead of a rebase.
        57082, // A digest whose bytes spell a key.
        66730, // An edit of what another copy has rebased otherwise.
        75857, // A room that is taken away by a lost frame, and given back.
        86938, // An adopted room that a restored hub does not list.
        89047, // A call that grows as it is predicted again.
        90137, // A counter that is rebased otherwise after a crash.
        91978, // An old refusal, and then the end of the next subscription.
        93156, // A base that a copy has had accepted in an earlier round.
        93235, // A time among the saves that have expired with a copy of the cells.
        93662, // A save behind one that was accepted in a later round, before a crash.
        97824, // A digest whose bytes spell a character.
    ];
    for seed in seeds {
        simulate(seed, None).unwrap_or_else(|failure| panic!("{failure}"));
    }
}

#[test]
fn a_seed_reproduces_its_run() {
    for seed in 0..5 {
        let [(tally, lines), again] = [(); 2].map(|()| trace(seed, None).unwrap());
        assert_eq!(simulate(seed, None).unwrap(), tally);
        assert!((tally, lines) == again, "seed {seed}");
    }
}

#[test]
fn each_planted_bug_is_caught_for_what_it_is() {
    let check = |plant: Plant| {
        let expected = match plant {
            Plant::AckBeforeCommit | Plant::SwallowedWriteError => Promise::DiskFirst,
            Plant::NoDuplicateCheck | Plant::ForgottenKeys | Plant::ReusedWriterId => {
                Promise::ExactlyOnce
            }
            Plant::FailedLoadIsEmpty | Plant::DroppedDrafts | Plant::NothingKept => {
                Promise::NothingLost
            }
            Plant::TornCommit => Promise::ShownOnce,
            Plant::UnorderedSubmits => Promise::InOrder,
            Plant::HiddenFork | Plant::EmptyHeartbeats => Promise::Settles,
            Plant::StaleEpochs => Promise::TruthfulStatus,
            Plant::UntrimmedLog | Plant::EndlessQueue => Promise::Bounded,
            Plant::EndlessTokens | Plant::WideTokens | Plant::ForgottenRevocations => {
                Promise::DefaultDeny
            }
            Plant::BlindWithdrawals | Plant::HollowBlobs | Plant::CollectedAttachments => {
                Promise::NothingLost
            }
            Plant::ForgottenOwner => Promise::DefaultDeny,
            Plant::LingeringPresence => Promise::Settles,
            Plant::NoLocks => Promise::NothingLost,
            Plant::NewsWithoutMarks => Promise::MatchesModel,
            Plant::BlindSurveys => Promise::TruthfulStatus,
            Plant::NoSurveys => Promise::NothingLost,
            Plant::NoFences => Promise::DefaultDeny,
            Plant::EarlyViews
            | Plant::ShortRetention
            | Plant::SkippedEntries
            | Plant::AnonymousAuthors
            | Plant::OneSidedDifferences
            | Plant::UnnamedVersions
            | Plant::HollowImports => Promise::TruePast,
            Plant::RepeatedReverts => Promise::ExactlyOnce,
            Plant::UnerasedLog | Plant::DeletionAsFork => Promise::StaysErased,
            Plant::MeshWritesNothing => Promise::DiskFirst,
            Plant::MeshDropsShadowed => Promise::NothingLost,
            Plant::MeshNeverPulls => Promise::Settles,
            Plant::AddedCondition | Plant::EmptyExcerpts => Promise::MatchesModel,
        };
        assert!(is_caught(plant, expected), "{plant:?}");
    };
    std::thread::scope(|threads| {
        for &plant in Plant::value_variants() {
            threads.spawn(move || check(plant));
        }
    });
}

fn is_caught(plant: Plant, promise: Promise) -> bool {
    // These are about what only the runs on a room's past do, and those are every thirteenth.
    let is_about_past =
        (Plant::ShortRetention as u8..=Plant::DeletionAsFork as u8).contains(&(plant as u8));
    // Few reverts are sent twice, and the run of seed 194 has the first.
    let first = if plant == Plant::RepeatedReverts { 14 } else { 0 };
    let seeds = (first..500).map(|run| if is_about_past { run * 13 + 12 } else { run });
    let seeds = seeds.filter(|seed| is_about_past || seed % 13 != 12);
    let mut failures = seeds.filter_map(|seed| simulate(seed, Some(plant)).err());
    failures.any(|failure| failure.broken.promise == promise)
}
