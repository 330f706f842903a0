// One short message at a time, at the foot of the page.

import { useEffect, useSyncExternalStore } from "react";
import { messageOf } from "./wording";

interface Message {
  text: string;
  isProblem?: boolean;
  action?: { name: string; run(): void };
}

const SHOWN_MILLISECONDS = 7000;

let shown: Message | undefined;
let render: (() => void) | undefined;

export function notify(message: Message | undefined): void {
  shown = message;
  render?.();
}

export function complain(error: unknown): void {
  notify({ text: messageOf(error), isProblem: true });
}

/** Runs what someone has asked for, and tells them if it fails. */
export async function attempt(work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    complain(error);
  }
}

function subscribe(changed: () => void) {
  render = changed;
  return () => {
    render = undefined;
  };
}

export function Toast() {
  const message = useSyncExternalStore(subscribe, () => shown);
  useEffect(() => {
    const timer = message && setTimeout(() => notify(undefined), SHOWN_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [message]);
  return (
    <div className="toasts" role="status">
      {message && (
        <p className="toast" data-problem={message.isProblem}>
          {message.text}
          {message.action && (
            <button type="button" onClick={message.action.run}>
              {message.action.name}
            </button>
          )}
        </p>
      )}
    </div>
  );
}
