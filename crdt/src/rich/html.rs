//! HTML in which whatever users wrote stays text.

use super::{Block, RichContent, RichSpan, safe_url, type_of};

/// The marks that have an element, from the outermost in.
pub(super) const INLINE: [(&str, &str); 6] = [
    ("link", "a"),
    ("bold", "strong"),
    ("italic", "em"),
    ("underline", "u"),
    ("strike", "s"),
    ("code", "code"),
];

/// Neighbouring blocks share an element if they ask for equal ones.
#[derive(Clone, PartialEq)]
struct Element {
    tag: &'static str,
    identity: Identity,
}

#[derive(Clone, PartialEq)]
enum Identity {
    Named(String),
    /// It is that of the block with this number.
    Own(usize),
}

impl RichContent {
    /// An HTML fragment. Marks and embeds without an element are left out, and so are addresses with a scheme other than
    /// `http`, `https`, `mailto` and `tel`.
    pub fn to_html(&self) -> String {
        let (mut html, mut open) = (String::new(), Vec::new());
        for (number, (block, content)) in self.blocks().enumerate() {
            let wanted = elements(&block, number, &open);
            let shared = open.iter().zip(&wanted).take_while(|(one, other)| one == other).count();
            close(&mut html, &open[shared..]);
            wanted[shared..]
                .iter()
                .for_each(|element| html.push_str(&opening(element.tag, &block)));
            match &*block.kind {
                "code" => html.push_str(
                    &(escaped(&content.iter().cloned().collect::<Self>().plain()) + "\n"),
                ),
                "task" if block.is_checked() => {
                    html.push_str("<input type=\"checkbox\" disabled checked> ")
                }
                "task" => html.push_str("<input type=\"checkbox\" disabled> "),
                _ if content.is_empty() => html.push_str("<br>"),
                _ => {}
            }
            if block.kind != "code" {
                html.push_str(&inline(content, &INLINE));
            }
            open = wanted;
        }
        close(&mut html, &open);
        html
    }
}

/// What a block is inside, and then its own elements.
fn elements(block: &Block, number: usize, open: &[Element]) -> Vec<Element> {
    let named = |tag, name: &str| Element { tag, identity: Identity::Named(name.to_owned()) };
    let own = |tag| Element { tag, identity: Identity::Own(number) };
    let (mut wanted, mut is_shared) = (Vec::new(), true);
    for entry in &block.path {
        let depth = wanted.len();
        match (type_of(entry), open.get(depth..depth + 2)) {
            ("list", Some(item @ [_, Element { tag: "li", .. }])) if is_shared => {
                wanted.extend_from_slice(item)
            }
            ("list", _) => wanted.extend([named("ul", ""), own("li")]),
            ("quote", _) => wanted.push(named("blockquote", entry)),
            ("table", _) => wanted.push(named("table", entry)),
            ("row", _) => wanted.push(named("tr", entry)),
            ("cell", _) => wanted.push(named("td", entry)),
            _ => wanted.push(named("div", entry)),
        }
        is_shared &= open.get(depth..wanted.len()) == Some(&wanted[depth..]);
    }
    match &*block.kind {
        "heading" => wanted.push(own(["h1", "h2", "h3", "h4", "h5", "h6"][block.level() - 1])),
        "quote" => wanted.extend([named("blockquote", "quote"), own("p")]),
        "code" => wanted
            .extend(["pre", "code"].map(|tag| named(tag, block.language().unwrap_or_default()))),
        "bullet" | "task" => wanted.extend([named("ul", ""), own("li")]),
        "ordered" => wanted.extend([named("ol", ""), own("li")]),
        "cell" => wanted.push(own("td")),
        _ => wanted.push(own("p")),
    }
    wanted
}

fn opening(tag: &str, block: &Block) -> String {
    match block.language().filter(|_| tag == "code") {
        Some(language) => format!("<code class=\"language-{}\">", escaped(language)),
        None => format!("<{tag}>"),
    }
}

fn close(html: &mut String, open: &[Element]) {
    html.extend(open.iter().rev().flat_map(|element| ["</", element.tag, ">"]));
}

fn inline(spans: &[RichSpan], marks: &[(&str, &str)]) -> String {
    let Some((&(name, tag), inner)) = marks.split_first() else {
        return spans.iter().map(unmarked).collect();
    };
    let marked = |alike: &[RichSpan]| {
        let inner = inline(alike, inner);
        match alike[0].active(name).map(|value| (tag, safe_url(value))) {
            None | Some(("a", None)) => inner,
            Some(("a", Some(url))) => format!("<a href=\"{}\">{inner}</a>", escaped(url)),
            Some(_) => format!("<{tag}>{inner}</{tag}>"),
        }
    };
    spans.chunk_by(|one, next| one.active(name) == next.active(name)).map(marked).collect()
}

fn unmarked(span: &RichSpan) -> String {
    match (span, image(span)) {
        (RichSpan::Text(text, _), _) => escaped(text),
        (_, Some((url, alt))) => format!("<img src=\"{}\" alt=\"{}\">", escaped(url), escaped(alt)),
        _ => String::new(),
    }
}

/// The address and the description of an embedded image.
pub(super) fn image(span: &RichSpan) -> Option<(&str, &str)> {
    let RichSpan::Embed(embed, _) = span else { return None };
    Some((
        safe_url(embed.get("image")?)?,
        span.mark("alt").and_then(|alt| alt.as_str()).unwrap_or_default(),
    ))
}

fn escaped(text: &str) -> String {
    html_escape::encode_quoted_attribute(text).into_owned()
}
