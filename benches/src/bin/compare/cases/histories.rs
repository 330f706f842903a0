//! Histories with several authors: replaying one, and making some up.

use std::collections::BTreeMap;

use anyhow::Result;
use fastrand::Rng;
use syncline_benches::{Commit, History, Patch};
use syncline_crdt::Text;

use super::editors::Editor;

const WORDS: &str = "let mut self fn return match if else for in impl pub struct use Some None Ok Err \
    node tree index value key count next first last size error result buffer state offset cursor = == . , ; ( ) { } &";

/// Each author's editor, and the updates so far.
struct Replay<E> {
    authors: BTreeMap<usize, (E, Vec<bool>)>,
    updates: Vec<Vec<u8>>,
}

impl<E: Editor> Replay<E> {
    fn new() -> Self {
        Self { authors: BTreeMap::new(), updates: Vec::new() }
    }

    fn of(commits: &[Commit]) -> Result<Self> {
        let mut replay = Self::new();
        for (index, commit) in commits.iter().enumerate() {
            replay.make(commit, &commits[..index])?;
        }
        Ok(replay)
    }

    /// An author's editor, once it has some commits and their ancestors.
    fn at(&mut self, author: usize, mut wanted: Vec<usize>, commits: &[Commit]) -> Result<&mut E> {
        let (editor, has) =
            self.authors.entry(author).or_insert_with(|| (E::new(peer_of(author)), Vec::new()));
        has.resize(commits.len(), false);
        let mut missing = Vec::new();
        while let Some(index) = wanted.pop() {
            if !std::mem::replace(&mut has[index], true) {
                missing.extend((commits[index].author != author).then_some(index));
                wanted.extend(&commits[index].parents);
            }
        }
        missing.sort_unstable();
        missing.into_iter().try_for_each(|index| editor.receive(&self.updates[index]))?;
        Ok(editor)
    }

    fn make(&mut self, commit: &Commit, earlier: &[Commit]) -> Result<()> {
        let mut update = Vec::new();
        self.at(commit.author, commit.parents.clone(), earlier)?
            .edit(&commit.patches, Some(&mut update))?;
        self.updates.extend(update);
        Ok(())
    }
}

/// Ids as long as Yjs draws them.
fn peer_of(author: usize) -> u64 {
    Rng::with_seed(author as u64).u32(1..).into()
}

/// Each commit's peer and update.
pub fn updates<E: Editor>(History { commits }: &History) -> Result<Vec<(u64, Vec<u8>)>> {
    let peers = commits.iter().map(|commit| peer_of(commit.author));
    Ok(peers.zip(Replay::<E>::of(commits)?.updates).collect())
}

/// An editor that has all of a history.
pub fn replay<E: Editor>(History { commits }: &History) -> Result<E> {
    let mut replay = Replay::<E>::of(commits)?;
    replay.at(0, (0..commits.len()).collect(), commits)?;
    Ok(replay.authors.remove(&0).expect("it has just caught up").0)
}

/// Typing in a text of this length: one keystroke in six is a backspace, and the caret jumps about every 25.
pub fn typing(mut len: usize, keystrokes: usize, seed: u64) -> Vec<Patch> {
    let (mut random, mut caret) = (Rng::with_seed(seed), 0);
    let keystroke = |_| {
        caret = if random.u8(..25) == 0 { random.usize(..=len) } else { caret };
        if caret > 0 && random.u8(..6) == 0 {
            (caret, len) = (caret - 1, len - 1);
            return Patch { pos: caret, delete: 1, insert: String::new() };
        }
        (caret, len) = (caret + 1, len + 1);
        Patch { pos: caret - 1, delete: 0, insert: random.lowercase().into() }
    };
    (0..keystrokes).map(keystroke).collect()
}

/// Like a source file's in git: 200 authors, of whom a few do most, work on short branches. Each commit changes a few
/// words or lines, and the file stays at about 20,000 characters.
pub fn source_file() -> Result<History> {
    let (mut random, words) = (Rng::with_seed(1), Vec::from_iter(WORDS.split(' ')));
    let (mut replay, mut commits) = (Replay::<Text>::new(), Vec::<Commit>::new());
    let mut main = Vec::new();
    for round in 0..400 {
        // These branches all start from main, and are merged together.
        let mut authors = vec![round % 200, random.usize(..8), random.usize(..30)];
        authors.sort_unstable();
        authors.dedup();
        let mut heads = Vec::new();
        for author in authors {
            let mut parents = main.clone();
            for _ in 0..random.u8(1..3) {
                let mut len = replay.at(author, parents.clone(), &commits)?.len();
                let hunk = |_| {
                    let (pos, most) =
                        (random.usize(..=len), if random.u8(..5) == 0 { 60 } else { 4 });
                    let delete =
                        random.usize(..most * if len > 20_000 { 6 } else { 3 }).min(len - pos);
                    let insert = String::from_iter((0..random.usize(..most)).flat_map(|_| {
                        [
                            words[random.usize(..words.len())],
                            if random.u8(..8) == 0 { "\n    " } else { " " },
                        ]
                    }));
                    len = len - delete + insert.len();
                    Patch { pos, delete, insert }
                };
                let commit = Commit { author, parents, patches: (0..6).map(hunk).collect() };
                replay.make(&commit, &commits)?;
                parents = vec![commits.len()];
                commits.push(commit);
            }
            heads.extend(parents);
        }
        main = heads;
    }
    Ok(History { commits })
}
