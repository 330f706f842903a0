import type { Room } from "../room.js";
import type { UndoManager } from "../undo.js";

/** An undo manager, and the way to say that an editor is done with it. */
export interface History {
  manager: UndoManager;
  release(): void;
}

const histories = new WeakMap<Room, Map<string, { manager: UndoManager; editors: number }>>();

/**
 * The one history of a cell's editors. A manager records every save of its cell, so with one each,
 * two editors could both undo a deletion, and the text would be there twice.
 */
export function historyOf(room: Room, key: string): History {
  const byKey = histories.get(room) ?? new Map<string, { manager: UndoManager; editors: number }>();
  const shared = byKey.get(key) ?? { manager: room.undoManager({ keys: [key] }), editors: 0 };
  histories.set(room, byKey.set(key, shared));
  shared.editors++;
  return {
    manager: shared.manager,
    release() {
      if (--shared.editors > 0) return;
      byKey.delete(key);
      shared.manager.stop();
    },
  };
}
