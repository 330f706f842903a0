// What the address holds besides the view: the filters and the open issue. So each can be linked to.

import { navigate } from "wouter/use-browser-location";

export function setParameter(name: string, value: string, options?: { replace: boolean }): void {
  const url = new URL(location.href);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  if (url.href !== location.href) navigate(url, options);
}

export const openIssue = (id: string) => setParameter("issue", id);
export const closeIssue = () => setParameter("issue", "");
