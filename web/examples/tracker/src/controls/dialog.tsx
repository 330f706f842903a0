import { X } from "lucide-react";
import { type ReactNode, useEffect, useId, useRef } from "react";
import { IconButton } from "./icon-button";

interface Props {
  title: string;
  onClose(): void;
  children: ReactNode;
}

/** It is open for as long as it is rendered. The focus starts at `data-autofocus`, and goes back after. */
export function Dialog({ title, onClose, children }: Props) {
  const [ref, titleId] = [useRef<HTMLDialogElement>(null), useId()];
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    ref.current?.showModal();
    ref.current?.querySelector<HTMLElement>("[data-autofocus]")?.focus();
    return () => opener?.focus();
  }, [ref]);
  return (
    <dialog ref={ref} aria-labelledby={titleId} closedby="any" onClose={onClose}>
      <header>
        <h2 id={titleId}>{title}</h2>
        <IconButton icon={X} label="Close" onClick={onClose} />
      </header>
      {children}
    </dialog>
  );
}

interface ConfirmProps extends Props {
  action: string;
  onConfirm(): void;
}

export function Confirm({ action, onConfirm, children, ...dialog }: ConfirmProps) {
  const confirm = () => {
    dialog.onClose();
    onConfirm();
  };
  return (
    <Dialog {...dialog}>
      <p>{children}</p>
      <footer>
        <button type="button" className="button" onClick={dialog.onClose} data-autofocus>
          Cancel
        </button>
        <button type="button" className="button danger" onClick={confirm}>
          {action}
        </button>
      </footer>
    </Dialog>
  );
}
