export type {
  Admission,
  Admissions,
  Decided,
  Invitation,
  InvitationOptions,
  Operated,
  Rights,
} from "./admissions.js";
export type { BlobContent, RoomBlobs } from "./blobs.js";
export type * from "./cells.js";
export { type Adopted, Client } from "./client.js";
export { type DraftGroup, groupDrafts } from "./drafts.js";
export type {
  DocumentEditor,
  Item,
  RichTextEditor,
  SequenceEditor,
  TextEditor,
  TreeEditor,
} from "./editors.js";
export { type ErrorCode, SynclineError } from "./errors.js";
export type { RoomHistory } from "./history/history.js";
export type { Past } from "./history/past.js";
export type * from "./history/records.js";
export { ExactNumber, type Json } from "./json.js";
export type { Lease, Leases } from "./leases.js";
export type { Stop, WaitOptions } from "./listeners.js";
export type { OperationOptions } from "./operations.js";
export type { ClientOptions, TokenProvider } from "./options.js";
export type { PresenceState, RoomPresence } from "./presence.js";
export type {
  Comparisons,
  Group,
  Joins,
  ListChange,
  LiveQuery,
  Query,
  QueryChanges,
  QueryResult,
  Row,
} from "./query.js";
export type * from "./records.js";
export type { EditFunction, Room, SaveOptions } from "./room.js";
export type { Mutator, Mutators, Who } from "./rules/index.js";
export type { Save } from "./save.js";
export type { Condition, Transaction } from "./transaction.js";
export type { Selection, UndoManager, Undone, UndoOptions } from "./undo.js";
export type { WatchListener, WatchOptions } from "./watches.js";
