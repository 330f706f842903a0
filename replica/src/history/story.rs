//! Telling how a cell has changed, in terms that people can read.

use std::collections::BTreeMap;
use std::rc::Rc;

use syncline_crdt::{Attributes, DocumentPatch, JsonValue, RichContent, RichPatch, RichSpan};
use syncline_wire::Key;
use syncline_wire::native::{CrdtKind, Difference, Json, Op, TextChange};

use super::segment::Piece;
use super::state::{Shown, edits_between};
use crate::Patch;
use crate::cell::{CrdtError, Live, LiveDelta, Patches};

/// A CRDT that was edited is shown whole only up to this size.
const SMALL_BYTES: usize = 4 << 10;

/// A character, and its marks.
type Letter = (char, Option<Rc<Attributes>>);

/// The texts of a cell, by their paths in a document.
type Texts = BTreeMap<Option<String>, Vec<Letter>>;

/// A cell, as saves are made to it one after the other.
#[derive(Default)]
pub(super) struct Subject {
    pub(super) shown: Option<Shown>,
    /// Whether that is all there was. Otherwise the cell is from before what is kept.
    pub(super) is_known: bool,
    /// A patch does not say what it deletes, so these follow the cell.
    texts: Option<Texts>,
}

fn letters_of(content: &RichContent) -> Vec<Letter> {
    let with = |marks: &Attributes, name: &str, value: JsonValue| {
        marks.clone().into_iter().chain([(name.to_owned(), value)]).collect()
    };
    let mut letters = Vec::new();
    for span in content.spans() {
        let (text, marks): (&str, Attributes) = match span {
            RichSpan::Text(text, marks) => (text, marks.clone()),
            RichSpan::Embed(value, marks) => ("\u{fffc}", with(marks, "embed", value.clone())),
            RichSpan::Marker(block) if *block == Default::default() => ("\n", Attributes::new()),
            RichSpan::Marker(block) => {
                ("\n", with(&block.attributes, "block", block.kind.as_str().into()))
            }
        };
        let marks = (!marks.is_empty()).then(|| Rc::new(marks));
        letters.extend(text.chars().map(|letter| (letter, marks.clone())));
    }
    letters
}

fn plain_letters(text: &str) -> Vec<Letter> {
    text.chars().map(|letter| (letter, None)).collect()
}

fn spelled(letters: &[Letter]) -> String {
    letters.iter().map(|(letter, _)| letter).collect()
}

fn texts_of(live: &Live) -> Texts {
    match live {
        Live::Text(text) => [(None, plain_letters(&text.to_string()))].into(),
        Live::RichText(text) => [(None, letters_of(&text.content()))].into(),
        Live::Document(document) => {
            let (mut texts, mut open) = (Texts::new(), document.children("").unwrap_or_default());
            while let Some(path) = open.pop().and_then(|node| document.path(node)) {
                open.extend(document.children(&path).unwrap_or_default());
                texts.extend(
                    document.text(&path).map(|text| (Some(path), letters_of(&text.content()))),
                );
            }
            texts
        }
        _ => Texts::new(),
    }
}

/// Where a patch of a text is, how much it deletes (or `None` if it formats), and what is there afterwards.
type TextPatch = (Option<String>, usize, Option<usize>, Vec<Letter>);

fn as_text(patch: &Patch) -> Option<TextPatch> {
    let rich = |path, patch: &RichPatch| match patch {
        RichPatch::Splice { pos, delete, content, .. } => {
            Some((path, *pos, Some(*delete), letters_of(content)))
        }
        RichPatch::Format { pos, content, .. } => Some((path, *pos, None, letters_of(content))),
        _ => None,
    };
    match patch {
        Patch::Splice { pos, delete, text, .. } => {
            Some((None, *pos, Some(*delete), plain_letters(text)))
        }
        Patch::Rich(patch) => rich(None, patch),
        Patch::Document(DocumentPatch::Splice { path, pos, delete, text, .. }) => {
            Some((Some(path.clone()), *pos, Some(*delete), plain_letters(text)))
        }
        Patch::Document(DocumentPatch::Rich { path, patch }) => rich(Some(path.clone()), patch),
        _ => None,
    }
}

/// The marks of one letter that another lacks.
fn lacking(
    marks: &Option<Rc<Attributes>>,
    other: &Option<Rc<Attributes>>,
) -> BTreeMap<String, Json> {
    let is_lacking = |(name, value): &(&String, &JsonValue)| {
        other.as_ref().and_then(|it| it.get(*name)) != Some(value)
    };
    let marks = marks.iter().flat_map(|marks| marks.iter()).filter(is_lacking);
    marks.filter_map(|(name, value)| Some((name.clone(), Json::new(value).ok()?))).collect()
}

/// Changes a text, and tells how.
fn rewrite(
    text: &mut Vec<Letter>,
    (path, pos, delete, new): (Option<String>, usize, Option<usize>, Vec<Letter>),
    told: &mut Vec<TextChange>,
) {
    let range =
        pos.min(text.len())..pos.saturating_add(delete.unwrap_or(new.len())).min(text.len());
    let old = Vec::from_iter(text.splice(range, new.iter().cloned()));
    let at = |pos| {
        let mut change = TextChange::default();
        (change.path, change.pos) = (path.clone(), pos);
        change
    };
    if delete.is_some() {
        let mut change = at(pos);
        (change.deleted, change.inserted) = (spelled(&old), spelled(&new));
        told.push(change);
    }
    let before =
        |index: usize| old.get(index).filter(|_| delete.is_none()).and_then(|it| it.1.clone());
    let (pairs, mut start) = (Vec::from_iter((0..).map(before).zip(&new)), pos);
    for alike in pairs.chunk_by(|one, next| (&one.0, &one.1.1) == (&next.0, &next.1.1)) {
        let (before, (_, after)) = &alike[0];
        if before != after {
            let mut change = at(start);
            change.marked = alike.iter().map(|(_, (letter, _))| letter).collect();
            (change.marks_added, change.marks_removed) =
                (lacking(after, before), lacking(before, after));
            told.push(change);
        }
        start += alike.len();
    }
}

fn json(shown: &Shown) -> Option<Json> {
    Json::new(&shown.value()).ok()
}

fn small_json(live: &Live) -> Option<Json> {
    let is_text = matches!(live.kind(), CrdtKind::Text | CrdtKind::RichText);
    let value = (!is_text).then(|| live.value()).filter(|value| value.size() <= 4 * SMALL_BYTES)?;
    Json::new(&value).ok().filter(|json| json.as_str().len() <= SMALL_BYTES)
}

impl Subject {
    pub(super) fn new(shown: Option<Shown>, is_known: bool) -> Self {
        Self { is_known, shown, texts: None }
    }

    /// Makes a change, or several edits, with nothing to tell.
    pub(super) fn change<'a>(
        &mut self,
        pieces: impl Iterator<Item = &'a Piece>,
    ) -> Result<(), CrdtError> {
        self.texts = None;
        for Piece { recreate, op, .. } in pieces {
            match op {
                Op::Put(value) => *self = Self::new(Some(Shown::Value(value.clone())), true),
                Op::Delete => *self = Self::new(None, true),
                Op::Edit { kind, delta } => {
                    if *recreate {
                        *self = Self::new(None, true);
                    }
                    self.edit(*kind, |live| live.apply_encoded(delta))?
                }
            }
        }
        Ok(())
    }

    /// An edit of a cell that is not known may not apply, which leaves it so.
    fn edit(
        &mut self,
        kind: CrdtKind,
        edit: impl FnOnce(&mut Live) -> Result<(), CrdtError>,
    ) -> Result<(), CrdtError> {
        let mut live = match self.shown.take() {
            Some(Shown::Crdt(live)) => live,
            _ => Live::decode(kind, Live::READER, &[])?,
        };
        match edit(&mut live) {
            Ok(()) => self.shown = Some(Shown::Crdt(live)),
            Err(_) if !self.is_known => self.texts = None,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Makes a change, or several edits, and tells how.
    pub(super) fn tell(&mut self, pieces: &[&Piece]) -> Result<Difference, CrdtError> {
        let (first, is_new) = (pieces[0], self.is_known && self.shown.is_none());
        let mut told = match &first.op {
            Op::Edit { kind, .. } if !first.recreate => {
                let mut all = Live::decode(*kind, Live::READER, &[])?.no_delta();
                for piece in pieces {
                    if let Op::Edit { delta, .. } = &piece.op {
                        all.append(LiveDelta::decode(*kind, delta)?);
                    }
                }
                self.tell_edit(&first.key, *kind, |live, patches| live.apply_noting(&all, patches))?
            }
            _ => {
                let before = self.shown.take().filter(|_| self.is_known);
                self.change(pieces.iter().copied())?;
                replaced(&first.key, before.as_ref(), self.shown.as_ref())
            }
        };
        told.created = is_new && self.shown.is_some();
        Ok(told)
    }

    fn tell_edit(
        &mut self,
        key: &Key,
        kind: CrdtKind,
        edit: impl FnOnce(&mut Live, &mut Patches) -> Result<(), CrdtError>,
    ) -> Result<Difference, CrdtError> {
        let (mut told, mut patches) =
            (Difference::new(key.clone(), Some(kind)), Patches::new(true));
        let live = self.shown.as_ref().and_then(Shown::live);
        let mut texts = self.texts.take().or_else(|| live.map(texts_of)).unwrap_or_default();
        told.before = live.filter(|_| self.is_known).and_then(small_json);
        self.edit(kind, |live| edit(live, &mut patches))?;
        let Some(live) = self.shown.as_ref().and_then(Shown::live) else { return Ok(told) };
        told.after = small_json(live).filter(|_| self.is_known);
        for patch in patches.0.into_iter().flatten() {
            // After any other patch, a path may be another text's.
            match as_text(&patch).filter(|_| told.edits.is_empty()) {
                Some(change) => {
                    rewrite(texts.entry(change.0.clone()).or_default(), change, &mut told.text)
                }
                None => told.edits.extend(patch.into_edits(key).iter().flat_map(Json::new)),
            }
        }
        self.texts = told.edits.is_empty().then_some(texts);
        Ok(told)
    }
}

fn replaced(key: &Key, before: Option<&Shown>, after: Option<&Shown>) -> Difference {
    let mut told =
        Difference::new(key.clone(), after.or(before).and_then(Shown::live).map(Live::kind));
    (told.before, told.after) = (before.and_then(json), after.and_then(json));
    (told.created, told.deleted) = (before.is_none() && after.is_some(), after.is_none());
    told
}

/// How two states of a cell differ, if they do.
pub(super) fn compare(
    key: &Key,
    from: Option<Shown>,
    to: Option<Shown>,
) -> Result<Option<Difference>, CrdtError> {
    let edits = edits_between(key, from.as_ref(), to.as_ref())?;
    let kinds = [&from, &to].map(|shown| shown.as_ref().and_then(Shown::live).map(Live::kind));
    Ok(match kinds {
        _ if edits.is_empty() => None,
        [Some(kind), Some(other)] if kind == other => {
            let edit = |live: &mut Live, patches: &mut Patches| {
                edits
                    .iter()
                    .try_for_each(|edit| live.edit(edit, 0, patches).map(drop))
                    .map_err(CrdtError::from)
            };
            Some(Subject::new(from, true).tell_edit(key, kind, edit)?)
        }
        _ => Some(replaced(key, from.as_ref(), to.as_ref())),
    })
}

/// Leaves out what a difference has beyond the space that is left. Returns whether it fits even so.
pub(super) fn fit(told: &mut Difference, space: &mut usize) -> bool {
    let size = |told: &Difference| serde_json::to_vec(told).map_or(usize::MAX, |json| json.len());
    let mut bytes = size(told);
    if bytes > *space {
        (told.before, told.after, told.text, told.edits) = Default::default();
        told.truncated = true;
        bytes = size(told);
    }
    space.checked_sub(bytes).map(|rest| *space = rest).is_some()
}

/// One author's typing in a cell, in which others may be typing too.
pub(super) struct Typing {
    pub(super) told: Difference,
    /// Where its last insertion ends by now.
    caret: Option<usize>,
}

impl Typing {
    pub(super) fn new(key: &Key) -> Self {
        Self { told: Difference::new(key.clone(), None), caret: None }
    }

    /// Takes the author's next keystrokes.
    pub(super) fn add(&mut self, more: Difference) {
        if self.told.kind.is_none() {
            (self.told.kind, self.told.before, self.told.created) =
                (more.kind, more.before, more.created);
        }
        self.told.after = more.after;
        self.told.edits.extend(more.edits);
        for change in more.text {
            let [gone, come] = [&change.deleted, &change.inserted].map(|text| text.chars().count());
            let goes_on = |last: &&mut TextChange| {
                self.caret == Some(change.pos + gone)
                    && last.path == change.path
                    && last.inserted.ends_with(&change.deleted)
            };
            let caret = change.marked.is_empty().then_some(change.pos + come);
            match self.told.text.last_mut().filter(|_| caret.is_some()).filter(goes_on) {
                Some(last) => {
                    last.inserted.truncate(last.inserted.len() - change.deleted.len());
                    last.inserted.push_str(&change.inserted);
                }
                None => self.told.text.push(change),
            }
            self.caret = caret;
        }
    }

    /// Takes note of another's.
    pub(super) fn follow(&mut self, others: &Difference) {
        let path = self.told.text.last().and_then(|last| last.path.as_ref());
        for change in others.text.iter().filter(|change| change.path.as_ref() == path) {
            let [gone, come] = [&change.deleted, &change.inserted].map(|text| text.chars().count());
            if let Some(caret) = self.caret.as_mut().filter(|caret| change.pos < **caret) {
                *caret = caret.saturating_sub(gone).max(change.pos) + come;
            }
        }
    }
}
