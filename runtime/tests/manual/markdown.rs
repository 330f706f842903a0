//! Finds the pages, and their blocks, headings and links.

use std::path::Path;

use anyhow::{Result, ensure};

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: String,
    pub blocks: Vec<Block>,
    pub anchors: Vec<String>,
    pub links: Vec<String>,
    pub mentions: Vec<String>,
}

pub struct Block {
    pub line: usize,
    pub language: String,
    /// What follows the language in the label, if anything.
    pub name: String,
    pub text: String,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Every README, and every page under `docs`.
pub fn paths() -> Vec<String> {
    let files = ignore::WalkBuilder::new(root()).require_git(false).parents(false).build();
    let paths = files.flatten().filter_map(|file| {
        let path = file.path().strip_prefix(root()).ok()?.to_str()?;
        let is_page = path.starts_with("docs/") && path.ends_with(".md");
        (is_page || file.file_name() == "README.md").then(|| path.to_owned())
    });
    paths.collect()
}

impl Page {
    /// Code must be between fences at the start of a line, which is all that the checks look for.
    pub fn read(path: &str) -> Result<Self> {
        let source = std::fs::read_to_string(root().join(path))?;
        let mut page = Self { path: path.into(), ..Self::default() };
        let mut lines = source.lines().zip(1..);
        let mut follows_blank = true;
        while let Some((text, line)) = lines.next() {
            if let Some(label) = text.strip_prefix("```") {
                let (language, name) = label.split_once(' ').unwrap_or((label, ""));
                let body = lines.by_ref().take_while(|(text, _)| *text != "```");
                let text = body.flat_map(|(text, _)| [text, "\n"]).collect();
                page.blocks.push(Block {
                    line,
                    language: language.into(),
                    name: name.into(),
                    text,
                });
                continue;
            }
            let is_code = text.contains("```")
                || text.contains("~~~")
                || follows_blank && text.starts_with("    ");
            ensure!(!is_code, "line {line}: start a block with ``` and a label, unindented");
            follows_blank = text.is_empty();
            if let Some(heading) = text.strip_prefix('#') {
                page.anchors.push(anchor(heading.trim_start_matches('#').trim()));
            }
            // A README that is read in its package names a page of the manual by its path.
            let spans = text.split('`').skip(1).step_by(2);
            let pages = spans.filter(|span| span.starts_with("docs/") && span.ends_with(".md"));
            page.mentions.extend(pages.map(String::from));
            let prose = String::from_iter(text.split('`').step_by(2));
            let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
            page.links.extend(links.map(String::from));
        }
        Ok(page)
    }
}

/// As forges make it.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    String::from_iter(kept).to_lowercase().replace(' ', "-")
}
