//! CommonMark, with GitHub's tables, tasks and strikethrough.

use std::fmt::Write;

use super::html::{INLINE, image};
use super::{Block, RichContent, RichSpan, safe_url, type_of};

const INDENT: &str = "    ";

type Line<'a> = (Block, &'a [RichSpan]);

impl RichContent {
    /// Markdown that renders as the text reads. It leaves out what [`to_html`](Self::to_html) does, and empty paragraphs.
    pub fn to_markdown(&self) -> String {
        let lines = Vec::from_iter(self.blocks());
        let (mut markdown, mut before) = (String::new(), None::<(String, bool)>);
        // What a line inside the latest block would start with.
        let mut open = String::new();
        for group in lines.chunk_by(|one, next| is_one_group(&one.0, &next.0)) {
            let (block, body) = (&group[0].0, body(group));
            if body.is_empty() {
                continue;
            }
            let (prefix, is_item) = (prefix(block, &open), is_item(block));
            open = prefix.clone() + if is_item { INDENT } else { "" };
            if let Some((earlier, was_item)) = before.replace((prefix.clone(), is_item))
                && !(was_item && is_item)
            {
                let shared =
                    earlier.bytes().zip(prefix.bytes()).take_while(|(a, b)| a == b).count();
                markdown.extend([prefix[..shared].trim_end(), "\n"]);
            }
            markdown.extend(body.iter().flat_map(|line| [&prefix, line, "\n"]));
        }
        markdown
    }
}

fn is_item(block: &Block) -> bool {
    matches!(&*block.kind, "bullet" | "ordered" | "task")
}

fn is_one_group(one: &Block, next: &Block) -> bool {
    match (one.container("row"), next.container("row")) {
        (Some(_), Some(_)) => one.container("table") == next.container("table"),
        _ => one.kind == "code" && one == next,
    }
}

/// What each of a block's lines starts with. It is indented only into open items, since more would make code.
fn prefix(block: &Block, open: &str) -> String {
    let mut prefix = String::new();
    for entry in block.path.iter().chain((block.kind == "quote").then_some(&block.kind)) {
        match type_of(entry) {
            "quote" => prefix.push_str("> "),
            "list" if open.strip_prefix(&prefix).is_some_and(|rest| rest.starts_with(INDENT)) => {
                prefix.push_str(INDENT)
            }
            _ => {}
        }
    }
    prefix
}

fn body(group: &[Line<'_>]) -> Vec<String> {
    let (block, content) = &group[0];
    let lead = match &*block.kind {
        _ if block.container("row").is_some() => return table(group),
        "code" => return code(group),
        "heading" => "#".repeat(block.level()) + " ",
        "bullet" => "- ".to_owned(),
        "ordered" => "1. ".to_owned(),
        "task" => format!("- [{}] ", if block.is_checked() { 'x' } else { ' ' }),
        _ => String::new(),
    };
    match line(content) {
        text if !text.is_empty() => vec![lead + &text],
        // A bare `-` would underline the line before it.
        _ if is_item(block) => vec![lead + "<br>"],
        _ => Vec::from_iter(Some(lead).filter(|lead| !lead.is_empty())),
    }
}

fn code(group: &[Line<'_>]) -> Vec<String> {
    let text =
        group.iter().map(|(_, content)| content.iter().cloned().collect::<RichContent>().plain());
    let lines = Vec::from_iter(text.map(|line| line.replace('\r', "")));
    let longest =
        lines.iter().flat_map(|line| line.split(|letter| letter != '`')).map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
    let language = group[0].0.language().unwrap_or_default();
    let language =
        language.replace(|letter: char| !letter.is_alphanumeric() && !"+#-_.".contains(letter), "");
    [fence.clone() + &language].into_iter().chain(lines).chain([fence]).collect()
}

/// The first row is the header, since a table must have one.
fn table(group: &[Line<'_>]) -> Vec<String> {
    let is_one_cell = |(one, _): &Line<'_>, (next, _): &Line<'_>| {
        one.container("cell").is_some() && one.container("cell") == next.container("cell")
    };
    let cell =
        |lines: &[Line<'_>]| Vec::from_iter(lines.iter().map(|(_, it)| line(it))).join("<br>");
    let rows = group.chunk_by(|one, next| one.0.container("row") == next.0.container("row"));
    let mut rows =
        Vec::from_iter(rows.map(|row| Vec::from_iter(row.chunk_by(is_one_cell).map(cell))));
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    rows[0].resize(columns, String::new());
    rows.insert(1, vec!["---".to_owned(); columns]);
    rows.iter().map(|cells| format!("| {} |", cells.join(" | "))).collect()
}

/// Inline content that starts no block, and keeps the spaces at its ends.
fn line(content: &[RichSpan]) -> String {
    let mut line = inline(content, &INLINE);
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    if line[digits..].starts_with(if digits > 0 { &['.', ')'][..] } else { &['-', '+', '='] }) {
        line.insert(digits, '\\');
    }
    if line.ends_with(' ') {
        line.replace_range(line.len() - 1.., "&#32;");
    }
    line.strip_prefix(' ').map_or(line.clone(), |rest| format!("&#32;{rest}"))
}

fn inline(spans: &[RichSpan], marks: &[(&str, &str)]) -> String {
    let Some((&(name, tag), inner)) = marks.split_first() else {
        return spans.iter().map(unmarked).collect();
    };
    let parts = spans.chunk_by(|one, next| one.active(name) == next.active(name));
    let parts = Vec::from_iter(parts.map(|alike| (alike, inline(alike, inner))));
    let mut markdown = String::new();
    for (at, (alike, text)) in parts.iter().enumerate() {
        let after = parts.get(at + 1).and_then(|(_, next)| next.chars().next());
        let marked = match (alike[0].active(name).filter(|_| !text.is_empty()), tag) {
            (None, _) => text.clone(),
            (Some(url), "a") => safe_url(url)
                .map_or(text.clone(), |url| format!("[{text}](<{}>)", destination(url))),
            (Some(_), _) => delimited(text, tag, [markdown.chars().next_back(), after]),
        };
        markdown.push_str(&marked);
    }
    markdown
}

/// Markdown's delimiters count only between certain neighbours. Elsewhere an HTML element does their work.
fn delimited(text: &str, tag: &str, neighbours: [Option<char>; 2]) -> String {
    let is_apart = |letter: Option<char>| letter.is_none_or(|letter| " .,;:?()".contains(letter));
    let edges = [text.chars().next(), text.chars().next_back()];
    let is_word = |letter: Option<char>| letter.is_some_and(char::is_alphanumeric);
    let counts = |(edge, neighbour): (Option<char>, Option<char>)| match is_word(edge) {
        true => is_word(neighbour) || is_apart(neighbour),
        false => is_apart(neighbour) && edge.is_some_and(|edge| !edge.is_whitespace()),
    };
    let is_clear = edges.into_iter().zip(neighbours).all(counts);
    match tag {
        "strong" if is_clear => format!("**{text}**"),
        "em" if is_clear => format!("*{text}*"),
        "s" if is_clear && neighbours.into_iter().all(is_apart) => format!("~~{text}~~"),
        "code" if !text.contains(['\\', '&', '!']) && text.trim() == text => format!("`{text}`"),
        _ => format!("<{tag}>{text}</{tag}>"),
    }
}

fn unmarked(span: &RichSpan) -> String {
    match (span, image(span)) {
        (RichSpan::Text(text, _), _) => escaped(text),
        (_, Some((url, alt))) => format!("![{}](<{}>)", escaped(alt), destination(url)),
        _ => String::new(),
    }
}

/// Some renderers read entities before backslashes here, so it has none of those.
fn destination(url: &str) -> String {
    let mut escaped = String::with_capacity(url.len());
    for letter in url.chars() {
        match letter {
            '&' => escaped.push_str("&amp;"),
            _ if "\\<>|`".contains(letter) || letter.is_ascii_control() => {
                _ = write!(escaped, "%{:02X}", u32::from(letter))
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}

fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            _ if "\\`*_[]<>|~&#!".contains(letter) => escaped.extend(['\\', letter]),
            _ if letter.is_control() => _ = write!(escaped, "&#{};", u32::from(letter)),
            _ => escaped.push(letter),
        }
    }
    escaped
}
