// A rich text that several people write at once. Each keystroke is a save, and carets are live.

import { TaskItem, TaskList } from "@tiptap/extension-list";
import { Placeholder } from "@tiptap/extensions";
import {
  type ChainedCommands,
  type Editor,
  EditorContent,
  useEditor,
  useEditorState,
} from "@tiptap/react";
import StarterKit from "@tiptap/starter-kit";
import {
  Bold,
  Code,
  Heading2,
  Italic,
  List,
  ListOrdered,
  ListTodo,
  type LucideIcon,
  SquareCode,
  TextQuote,
} from "lucide-react";
import { Syncline } from "syncline/tiptap";
import { keysOf } from "../../rules.js";
import { IconButton } from "../controls/icon-button";
import { complain } from "../controls/toast";
import { useProject } from "../project/context";

type Format = [name: string, label: string, LucideIcon, (it: ChainedCommands) => ChainedCommands];

const FORMATS: Format[] = [
  ["bold", "Bold", Bold, (it) => it.toggleBold()],
  ["italic", "Italic", Italic, (it) => it.toggleItalic()],
  ["code", "Code", Code, (it) => it.toggleCode()],
  ["heading", "Heading", Heading2, (it) => it.toggleHeading({ level: 2 })],
  ["bulletList", "Bulleted list", List, (it) => it.toggleBulletList()],
  ["orderedList", "Numbered list", ListOrdered, (it) => it.toggleOrderedList()],
  ["taskList", "Checklist", ListTodo, (it) => it.toggleTaskList()],
  ["blockquote", "Quote", TextQuote, (it) => it.toggleBlockquote()],
  ["codeBlock", "Code block", SquareCode, (it) => it.toggleCodeBlock()],
];

function Formats({ editor }: { editor: Editor }) {
  const active = useEditorState({
    editor,
    selector: () => FORMATS.map(([name]) => name).filter((name) => editor.isActive(name)),
  });
  return (
    <div className="formats">
      {FORMATS.map(([name, label, icon, toggle]) => (
        <IconButton
          key={name}
          icon={icon}
          label={label}
          aria-pressed={active.includes(name)}
          onClick={() => toggle(editor.chain().focus()).run()}
        />
      ))}
    </div>
  );
}

export function Description({ issueId, isEditable }: { issueId: string; isEditable: boolean }) {
  const { room } = useProject();
  const editor = useEditor(
    {
      editable: isEditable,
      extensions: [
        StarterKit.configure({ undoRedo: false }),
        TaskList,
        TaskItem.configure({ nested: true }),
        Placeholder.configure({
          placeholder: isEditable ? "Describe the issue…" : "No description",
          showOnlyWhenEditable: false,
        }),
        Syncline.configure({ room, text: keysOf(issueId).description, onError: complain }),
      ],
      editorProps: {
        attributes: {
          class: "prose",
          role: "textbox",
          "aria-label": "Description",
          "aria-multiline": "true",
        },
      },
    },
    [room, issueId, isEditable],
  );
  return (
    <div className="description">
      {isEditable && <Formats editor={editor} />}
      <EditorContent editor={editor} />
    </div>
  );
}
