//! Rich text: what merges give, patches, undo, and the other formats.

use serde_json::json;
use syncline_crdt::rebase::Aliases;
use syncline_crdt::revert::Revert;
use syncline_crdt::*;

fn rich(plain: &str) -> RichText {
    let mut text = RichText::new(PeerId::new(1));
    text.insert(0, plain).unwrap();
    text
}

fn value(json: serde_json::Value) -> JsonValue {
    JsonValue::new(&json).unwrap()
}

type Edit<'a> = &'a dyn Fn(&mut RichText) -> Result<(), EditError>;

/// What two peers agree on after editing apart, whichever has the greater id.
fn merged(base: &RichText, one: Edit<'_>, other: Edit<'_>) -> [RichContent; 2] {
    [[2, 3], [3, 2]].map(|peers| {
        let [mut a, mut b] = peers.map(|peer| base.fork(PeerId::new(peer)));
        one(&mut a).unwrap();
        other(&mut b).unwrap();
        a.merge(&b).unwrap();
        b.merge(&a).unwrap();
        assert_eq!(a.content(), b.content());
        a.content()
    })
}

fn html(base: &RichText, one: Edit<'_>, other: Edit<'_>) -> String {
    let [first, second] = merged(base, one, other).map(|content| content.to_html());
    assert_eq!(first, second);
    first
}

#[test]
fn marks_merge_as_their_authors_meant() {
    let base = rich("The quick brown fox");
    let inside = html(&base, &|a| a.mark(4..15, "bold", true), &|b| b.insert(10, "red "));
    assert_eq!(inside, "<p>The <strong>quick red brown</strong> fox</p>");
    let overlap = html(&base, &|a| a.mark(0..9, "bold", true), &|b| b.mark(4..15, "bold", true));
    assert_eq!(overlap, "<p><strong>The quick brown</strong> fox</p>");

    let mut bold = base.clone();
    bold.mark(4..9, "bold", true).unwrap();
    let unbolded =
        merged(&bold, &|a| a.mark(0..19, "bold", true), &|b| b.mark(4..9, "bold", JsonValue::Null));
    assert_eq!(
        unbolded.map(|content| content.to_html()),
        [
            "<p><strong>The </strong>quick<strong> brown fox</strong></p>",
            "<p><strong>The quick brown fox</strong></p>"
        ]
    );
}

#[test]
fn bold_grows_at_its_end_and_a_link_does_not() {
    let mut text = rich("ab cd");
    text.mark(0..2, "bold", true).unwrap();
    text.mark(3..5, "link", "/x").unwrap();
    [(5, "4"), (3, "3"), (2, "2"), (0, "1")]
        .into_iter()
        .for_each(|(pos, it)| text.insert(pos, it).unwrap());
    assert_eq!(text.content().to_html(), "<p>1<strong>ab2</strong> 3<a href=\"/x\">cd</a>4</p>");
    text.splice(7, 1, "e").unwrap();
    assert_eq!(text.content().to_html(), "<p>1<strong>ab2</strong> 3<a href=\"/x\">c</a>e4</p>");

    let mut text = rich("abc");
    text.mark(1..2, MarkType::new("italic").growing(Growth::Both), true).unwrap();
    text.insert(2, ">").unwrap();
    text.insert(1, "<").unwrap();
    assert_eq!(text.content().to_html(), "<p>a<em>&lt;b&gt;</em>c</p>");
}

#[test]
fn splitting_and_joining_neither_copies_nor_loses_text() {
    let (base, paragraph) = (rich("onetwo\nthree"), Block::default());
    let edited = html(&base, &|a| a.split_block(3, &Block::new("heading")), &|b| b.insert(5, "o"));
    assert_eq!(edited, "<h1>one</h1><p>twoo</p><p>three</p>");
    let both = html(&base, &|a| a.split_block(3, &paragraph), &|b| b.split_block(4, &paragraph));
    assert_eq!(both, "<p>one</p><p>t</p><p>wo</p><p>three</p>");
    assert_eq!(html(&base, &|a| a.delete(6, 1), &|b| b.insert(8, "-")), "<p>onetwot-hree</p>");
}

#[test]
fn overlapping_comments_all_stay_and_go_one_by_one() {
    let [content, _] =
        merged(&rich("abc"), &|a| a.mark(0..2, "comment", "x"), &|b| b.mark(1..3, "comment", "y"));
    let comments = |content: &RichContent| {
        Vec::from_iter(content.spans().iter().map(|it| format!("{:?}", it.mark("comment"))))
    };
    assert_eq!(comments(&content), [r#"Some(["x"])"#, r#"Some(["x","y"])"#, r#"Some(["y"])"#]);
    let mut text = rich("");
    text.replace(0, 0, &content).unwrap();
    text.unmark(0..3, "comment", "x").unwrap();
    assert_eq!(comments(&text.content()), ["None", r#"Some(["y"])"#]);
    text.mark(0..3, "comment", JsonValue::Null).unwrap();
    assert_eq!(comments(&text.content()), ["None"]);
}

#[test]
fn lines_that_are_added_above_each_other_stay_together() {
    let lines = |name: char| {
        move |text: &mut RichText| {
            (1..=40).try_for_each(|n| text.insert(0, &format!("{name}{n}\n")))
        }
    };
    for base in ["", "end"] {
        for content in merged(&rich(base), &lines('a'), &lines('b')) {
            let mut authors =
                Vec::from_iter(content.plain().lines().take(80).map(|line| line.as_bytes()[0]));
            authors.dedup();
            assert_eq!(authors.len(), 2, "{}", content.plain());
        }
    }
}

fn sample() -> serde_json::Value {
    json!([
        { "insert": "Plan" }, { "insert": "\n", "attributes": { "header": 2 } },
        { "insert": "a <b> " }, { "insert": "go", "attributes": { "bold": true, "link": "https://x.example/?a=1&b" } },
        { "insert": { "image": "cat.png" }, "attributes": { "alt": "\"cat\"" } },
        { "insert": "bad", "attributes": { "link": " java\tscript:alert(1)" } },
        { "insert": "\none" }, { "insert": "\n", "attributes": { "list": "ordered" } },
        { "insert": "two" }, { "insert": "\n", "attributes": { "list": "checked", "indent": 1 } },
        { "insert": "said" }, { "insert": "\n", "attributes": { "blockquote": true } },
        { "insert": "a < b" }, { "insert": "\n", "attributes": { "code-block": "rust" } },
        { "insert": "```" }, { "insert": "\n", "attributes": { "code-block": "rust" } },
        { "insert": "k" }, { "insert": "\n", "attributes": { "table": "1" } },
        { "insert": "v|w" }, { "insert": "\n", "attributes": { "table": "2" } },
    ])
}

#[test]
fn a_quill_delta_comes_back_and_exports() {
    let mut text = rich("");
    text.apply_quill(&value(json!({ "ops": sample() }))).unwrap();
    assert_eq!(serde_json::to_value(text.content()).unwrap(), sample());
    assert_eq!(
        text.content().to_html(),
        "<h2>Plan</h2><p>a &lt;b&gt; <a href=\"https://x.example/?a=1&amp;b\"><strong>go</strong></a>\
         <img src=\"cat.png\" alt=\"&quot;cat&quot;\">bad</p>\
         <ol><li>one<ul><li><input type=\"checkbox\" disabled checked> two</li></ul></li></ol>\
         <blockquote><p>said</p></blockquote><pre><code class=\"language-rust\">a &lt; b\n```\n</code></pre>\
         <table><tr><td>k</td></tr><tr><td>v|w</td></tr></table>"
    );
    assert_eq!(
        text.content().to_markdown(),
        "## Plan\n\na \\<b\\> [**go**](<https://x.example/?a=1&amp;b>)![\"cat\"](<cat.png>)bad\n\n1. one\n    - [x] two\n\n\
         > said\n\n````rust\na < b\n```\n````\n\n| k |\n| --- |\n| v\\|w |\n"
    );
}

#[test]
fn a_block_that_quill_cannot_express_survives_it() {
    let mut text = rich("x");
    let block = Block::new("callout").with("tone", "warm").within(["quote", "list"]);
    text.set_block(0, &block).unwrap();
    assert_eq!(RichContent::from_quill(&text.content().to_quill()), Ok(text.content()));
    assert_eq!(text.block_at(0), block);
}

#[test]
fn a_quill_change_counts_utf16_and_is_made_whole_or_not_at_all() {
    let mut text = rich("🦀ab\ncd");
    let change = json!([{ "retain": 2 }, { "delete": 1 }, { "retain": 3, "attributes": { "bold": true, "header": 1 } }, { "insert": "!" }]);
    text.apply_quill(&value(change)).unwrap();
    assert_eq!(
        text.content().to_html(),
        "<h1>🦀<strong>b</strong></h1><p><strong>c</strong>!d</p>"
    );
    let version = text.version();
    for bad in [
        json!({ "retain": 1 }),
        json!({ "delete": 99 }),
        json!({ "insert": 5 }),
        json!({ "insert": "x", "attributes": { "": 1 } }),
    ] {
        assert!(text.apply_quill(&value(json!([{ "insert": "x" }, bad]))).is_err(), "{bad}");
    }
    assert_eq!(text.version(), version);
}

#[test]
fn markdown_renders_as_the_text_reads() {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
    let mut random = fastrand::Rng::with_seed(1);
    let letters = Vec::from_iter("ab1 .*_`[]()<>&#-!~|\\\"\t=é".chars());
    for _ in 0..3000 {
        let mut text =
            rich(&String::from_iter((0..8).map(|_| letters[random.usize(..letters.len())])));
        for name in ["bold", "italic", "strike", "code"] {
            let start = random.usize(..12).min(8);
            text.mark(start..random.usize(start..=8), name, true).unwrap();
        }
        let (markdown, mut marks, mut read) =
            (text.content().to_markdown(), Attributes::new(), RichContent::default());
        for event in
            Parser::new_ext(&markdown, Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES)
        {
            let tag = match event {
                Event::Text(text) => {
                    read.push(RichSpan::Text(text.to_string(), marks.clone()));
                    continue;
                }
                Event::Code(text) => {
                    let marks =
                        marks.clone().into_iter().chain([("code".into(), true.into())]).collect();
                    read.push(RichSpan::Text(text.to_string(), marks));
                    continue;
                }
                Event::Start(Tag::Strong) => "<strong>".into(),
                Event::End(TagEnd::Strong) => "</strong>".into(),
                Event::Start(Tag::Emphasis) => "<em>".into(),
                Event::End(TagEnd::Emphasis) => "</em>".into(),
                Event::Start(Tag::Strikethrough) => "<s>".into(),
                Event::End(TagEnd::Strikethrough) => "</s>".into(),
                Event::InlineHtml(tag) => tag.to_string(),
                _ => continue,
            };
            let names = [("strong", "bold"), ("em", "italic"), ("s", "strike"), ("code", "code")];
            let name = names
                .iter()
                .find(|(element, _)| *element == tag.trim_matches(['<', '/', '>']))
                .unwrap()
                .1;
            _ = if tag.starts_with("</") {
                marks.remove(name)
            } else {
                marks.insert(name.into(), true.into())
            };
        }
        assert_eq!(read, text.content(), "{markdown}");
    }
}

#[test]
fn undo_brings_back_formatting_and_leaves_what_others_did() {
    let (mut ada, mut copies) = (rich("one two"), Aliases::for_copies());
    let edits: [Edit<'_>; 4] = [
        &|it| it.mark(0..7, "link", "/a"),
        &|it| it.split_block(3, &Block::new("heading")),
        &|it| it.mark(2..6, "link", "/b"),
        &|it| it.delete(1, 7),
    ];
    let steps = edits.map(|edit| (ada.content(), ada.observe(edit).1));
    for (before, step) in steps[1..].iter().rev() {
        ada.revert(step, &mut copies).unwrap();
        assert_eq!(ada.content(), *before);
    }
    let mut bob = ada.fork(PeerId::new(2));
    bob.mark(4..7, "link", "/c").unwrap();
    ada.merge(&bob).unwrap();
    ada.revert(&steps[0].1, &mut copies).unwrap();
    assert_eq!(ada.content().to_html(), "<p>one <a href=\"/c\">two</a></p>");
}

#[test]
fn limits_are_errors_that_change_nothing() {
    let (mut text, deep) =
        (rich("abc"), (0..17).fold(JsonValue::Null, |inner, _| JsonValue::List(vec![inner])));
    let version = text.version();
    assert_eq!(text.mark(0..1, "x", deep), Err(EditError::TooDeep { limit: 16 }));
    assert!(
        text.mark(0..1, &*"x".repeat(257), true).unwrap_err().to_string().contains("256 bytes")
    );
    assert_eq!(text.mark(2..4, "x", true), Err(EditError::OutOfRange { pos: 2, count: 2, len: 3 }));
    assert!(
        text.split_block(4, &Block::default()).is_err() && text.unmark(0..1, "bold", true).is_err()
    );
    assert_eq!(text.version(), version);

    (0..300).for_each(|number| text.mark(0..1, "comment", number).unwrap());
    let latest = std::collections::BTreeSet::from_iter(44..300_u32);
    assert_eq!(text.content().spans()[0].mark("comment").unwrap().to().ok(), Some(latest));
}

#[test]
fn a_plain_text_takes_no_rich_operations() {
    let mut text = rich("ab");
    for delta in
        [text.record(|it| it.insert(1, "x")).1, text.record(|it| it.mark(0..1, "bold", true)).1]
    {
        let mut bytes = delta.encode();
        bytes[0] = b't';
        assert!(TextDelta::decode(&bytes).is_err());
    }
}

fn quill(delta: serde_json::Value) -> JsonValue {
    JsonValue::new(&delta).unwrap()
}

#[test]
fn typing_over_a_marked_word_keeps_its_marks() {
    let mut text = RichText::new(PeerId::new(1));
    text.insert(0, "a bold c").and_then(|()| text.mark(2..6, "bold", true)).unwrap();
    text.splice(2, 4, "new").unwrap();
    assert_eq!(text.content().to_markdown(), "a **new** c\n");
}

#[test]
fn resolved_comments_displace_no_formatting() {
    let mut text = RichText::new(PeerId::new(1));
    text.insert(0, "word").and_then(|()| text.mark(0..4, "bold", true)).unwrap();
    for id in 0..300 {
        text.mark(0..4, "comment", id).and_then(|()| text.unmark(0..4, "comment", id)).unwrap();
        text.content();
    }
    for text in [text.fork(PeerId::new(2)), text] {
        assert_eq!(text.content().to_markdown(), "**word**\n");
    }
}

#[test]
fn a_marks_value_has_a_limit() {
    let mut text = RichText::new(PeerId::new(1));
    text.insert(0, "a").and_then(|()| text.mark(0..1, "link", "x".repeat(4094))).unwrap();
    assert!(text.mark(0..1, "link", "x".repeat(4095)).is_err());
}

#[test]
fn quill_formats_the_last_line_and_leaves_what_it_cannot_express() {
    let mut text = RichText::new(PeerId::new(1));
    let format = |formats| quill(json!([{ "retain": 2 }, { "retain": 1, "attributes": formats }]));
    text.insert(0, "ab").unwrap();
    assert!(text.apply_quill(&format(json!({ "list": "none" }))).is_err() && text.len() == 2);
    text.apply_quill(&format(json!({ "header": 1 }))).unwrap();
    assert_eq!(text.content().to_markdown(), "# ab\n");

    let callout = Block::new("callout").with("color", "red").within(["quote"]);
    text.set_block(0, &callout).unwrap();
    text.apply_quill(&format(json!({ "align": "center", "indent": 1 }))).unwrap();
    assert_eq!(text.block_at(0), callout.with("align", "center").within(["quote", "list"]));
}

#[test]
fn markdown_changes_no_address_and_no_structure() {
    let markdown = |delta| RichContent::from_quill(&quill(delta)).unwrap().to_markdown();
    let link = json!([{ "insert": "x", "attributes": { "link": "javascript&colon;\\>" } }]);
    assert_eq!(markdown(link), "[x](<javascript&amp;colon;%5C%3E>)\n");
    let item = |text, indent| json!({ "insert": text, "attributes": { "list": "bullet", "indent": indent } });
    assert_eq!(markdown(json!([item("a\n", 0), item("\n", 1)])), "- a\n    - <br>\n");
    let block = json!({ "type": "bullet", "path": ["quote"], "attributes": {} });
    let quoted = json!({ "insert": "a\n", "attributes": { "block": block } });
    assert_eq!(markdown(json!([quoted, item("b\n", 1)])), "> - a\n- b\n");
}
