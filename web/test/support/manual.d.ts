// The names that the manual's fragments take for granted.

declare const client: import("syncline").Client;
declare const room: import("syncline").Room;
declare const token: string;
/** Stands for the app's own user interface. */
declare function show(...things: unknown[]): void;
