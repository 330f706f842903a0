//! The pages that have Rust in them. The library includes this file for its doctests alone.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    start: "docs/start/rust.md",
    documents: "docs/guides/documents.md",
    drafts: "docs/guides/drafts.md",
    history: "docs/guides/history.md",
    hub_rules: "docs/guides/hub-rules.md",
    mesh: "docs/guides/mesh.md",
    modelling: "docs/guides/modelling.md",
    parts: "docs/guides/parts.md",
    projects: "docs/guides/projects.md",
    queries: "docs/guides/queries.md",
    rich_text: "docs/guides/rich-text.md",
    rooms: "docs/guides/rooms.md",
    access: "docs/operating/access.md",
    memory: "docs/operating/memory.md",
}
