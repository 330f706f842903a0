export interface Task {
  title: string;
  isDone: boolean;
  rank: number;
  tags: string[];
}

export type Entry = [key: string, task: Task];

/** What a page's module exports. */
export interface Page {
  /** Stores each batch in one transaction. */
  fill(batches: Entry[][], hub: string): Promise<void>;
  /** Opens the store and reads all of it. */
  reopen(): Promise<{ entries: Entry[]; close(): Promise<void> }>;
}
