import { checkOptions, invalid, type SynclineError } from "../errors.js";
import type { UndoManager } from "../undo.js";

export interface SharedRichTextOptions {
  /** A history that the app shares with other cells. By default a cell's editors have their own. */
  undoManager?: UndoManager;
  /** Told why an edit or an undo could not be saved. By default it goes to the console. */
  onError?: (error: SynclineError) => void;
}

export function checkSharing(options: SharedRichTextOptions): void {
  checkOptions(options, ["undoManager", "onError"]);
  const { undoManager, onError } = options;
  if (undoManager !== undefined && typeof undoManager?.endGroup !== "function") {
    throw invalid("undoManager must come from room.undoManager");
  }
  if (onError !== undefined && typeof onError !== "function") {
    throw invalid("onError must be a function");
  }
}
