// Schemas, and seeded edits of a ProseMirror state. It runs in Node and in a page.

import * as commands from "prosemirror-commands";
import { Schema } from "prosemirror-model";
import { schema as plain } from "prosemirror-schema-basic";
import * as lists from "prosemirror-schema-list";
import { Selection, TextSelection } from "prosemirror-state";
import * as tables from "prosemirror-tables";

export const basic = new Schema({
  nodes: lists.addListNodes(plain.spec.nodes, "paragraph block*", "block"),
  marks: plain.spec.marks,
});

const tableNodes = tables.tableNodes({ tableGroup: "block", cellContent: "block+" });

export const tabular = new Schema({
  nodes: basic.spec.nodes.append(tableNodes),
  marks: plain.spec.marks,
});

/** With tables, looser lists, and nodes and marks that a rich text has no names for. */
export const wide = new Schema({
  nodes: lists
    .addListNodes(plain.spec.nodes, "block+", "block")
    .append(tableNodes)
    .append({
      callout: { group: "block", content: "block+", attrs: { tone: { default: "note" } } },
      list: { group: "block", content: "block*" },
      caption: { group: "block", content: "inline*", attrs: { side: { default: "left" } } },
      video: { group: "block", attrs: { id: {} } },
      mention: { group: "inline", inline: true, attrs: { name: {} } },
      footnote: { group: "inline", inline: true, atom: true, content: "text*" },
    }),
  marks: plain.spec.marks.append({
    color: { attrs: { color: {} } },
    comment: { attrs: { id: {} }, excludes: "", inclusive: false },
    tag: { attrs: { id: {} }, excludes: "" },
  }),
});

/** A title and then paragraphs, and nothing else. */
export const narrow = new Schema({
  nodes: {
    doc: { content: "heading paragraph+" },
    paragraph: { content: "text*" },
    heading: { content: "text*", marks: "", attrs: { level: { default: 1 } } },
    text: {},
  },
  marks: { em: {} },
});

function isSide(side) {
  if (side !== "left" && side !== "right") throw new RangeError(`${side} is no side`);
}

/** Nodes that need just the right children, as a merge will not leave them. */
export const strict = new Schema({
  nodes: {
    doc: { content: "section+" },
    section: { content: "heading block*" },
    paragraph: { group: "block", content: "inline*" },
    heading: { content: "text*", attrs: { level: { default: 1 } } },
    blockquote: { group: "block", content: "paragraph{1,2} caption" },
    caption: { content: "text*", attrs: { side: { default: "left", validate: isSide } } },
    text: { group: "inline" },
    footnote: { group: "inline", inline: true, atom: true, content: "text*", marks: "" },
  },
  marks: { em: {} },
});

export const pick = (random, list) => list[random(list.length)];

/** The position just after some text. */
export function after(doc, text) {
  let found;
  doc.descendants((node, pos) => {
    if (node.text?.includes(text)) found ??= pos + node.text.indexOf(text) + text.length;
  });
  return found;
}

function attrsFor(random, type) {
  const values = {
    level: 1 + random(3),
    order: 1 + random(2),
    start: 1 + random(2),
    href: `https://example.com/${random(2)}`,
    title: pick(random, [null, "title"]),
    src: "cat.png",
    alt: pick(random, [null, "A cat"]),
    language: pick(random, [null, "rust"]),
    checked: random(2) === 0,
    tone: pick(random, ["note", "warning", null]),
    side: pick(random, ["left", "right"]),
    id: random(3),
    name: "Ada",
    color: pick(random, ["red", "blue"]),
  };
  return Object.fromEntries(Object.entries(values).filter(([name]) => type.spec.attrs?.[name]));
}

export const isInPair = (doc, pos) =>
  /^[\udc00-\udfff]/.test(doc.resolve(pos).nodeAfter?.text ?? "");

export function randomSelection(random, doc) {
  const from = random(doc.content.size + 1);
  const to = random(3) === 0 ? Math.min(from + random(12), doc.content.size) : from;
  const [$from, $to] = [from, to].map((pos) => doc.resolve(isInPair(doc, pos) ? pos - 1 : pos));
  return from === to ? Selection.near($from) : TextSelection.between($from, $to);
}

/** Something that a user does at the selection. */
export function randomCommand(random, schema) {
  const nodes = Object.values(schema.nodes).filter((type) => type !== schema.topNodeType);
  const some = (test) => pick(random, nodes.filter(test)) ?? schema.nodes.paragraph;
  const item = schema.nodes.list_item ?? schema.nodes.listItem;
  const edit = (change) => (state, dispatch) => dispatch(change(state.tr, state));
  const withAttrs = (command, type) => command(type, attrsFor(random, type));
  const type = () =>
    edit((tr) => tr.insertText(pick(random, ["a", "word ", "é😀", "xy", "😁", "🈀"])));
  const makers = [
    type,
    type,
    type,
    type,
    () => edit((tr) => tr.insertText("one\ntwo")),
    () => edit((tr) => tr.deleteSelection()),
    () => commands.baseKeymap.Enter,
    () => commands.baseKeymap.Enter,
    () => commands.chainCommands(commands.deleteSelection, commands.joinBackward),
    () => pick(random, [commands.joinForward, commands.lift, commands.joinUp]),
    () => withAttrs(commands.toggleMark, pick(random, Object.values(schema.marks))),
    () => {
      const mark = pick(random, Object.values(schema.marks));
      return edit((tr, { selection: { from, to } }) =>
        tr.addMark(from, to, mark.create(attrsFor(random, mark))),
      );
    },
    () =>
      withAttrs(
        commands.setBlockType,
        some((it) => it.isTextblock),
      ),
    () =>
      withAttrs(
        commands.wrapIn,
        some((it) => /^(blockquote|callout|list)$/.test(it.name)),
      ),
    () =>
      withAttrs(
        lists.wrapInList,
        some((it) => /.list$/i.test(it.name)),
      ),
    () => {
      const made = some((it) => !it.isText && !/item|row|cell|header/i.test(it.name));
      const content = made.name === "footnote" ? schema.text("note") : null;
      const node = made.createAndFill(attrsFor(random, made), content);
      return edit((tr) => tr.replaceSelectionWith(node));
    },
    () => edit((tr, { doc }) => tr.replaceSelection(randomSelection(random, doc).content())),
  ];
  if (item) {
    const inList = [lists.splitListItem, lists.sinkListItem, lists.liftListItem];
    makers.push(...inList.map((command) => () => command(item)));
  }
  if (schema.nodes.table) {
    const { addRowBefore, addRowAfter, addColumnAfter, deleteRow, toggleHeaderCell } = tables;
    const inTable = [addRowBefore, addRowAfter, addColumnAfter, deleteRow, toggleHeaderCell];
    makers.push(() => pick(random, inTable));
  }
  return pick(random, makers)();
}

/** Moves the selection, and gives what a command then does, unless ProseMirror itself trips. */
export function randomEdit(random, view) {
  view.dispatch(view.state.tr.setSelection(randomSelection(random, view.state.doc)));
  let made;
  try {
    randomCommand(random, view.state.schema)(view.state, (tr) => {
      tr.doc.check();
      made = tr;
    });
  } catch {
    return undefined;
  }
  return made;
}
