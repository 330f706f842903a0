// What a new hub starts with.

import type { Status } from "../rules.js";
import type { Subject } from "./accounts";

export interface SampleIssue {
  title: string;
  status: Status;
  priority?: number;
  assignee?: Subject;
  labels?: string[];
  author?: Subject;
  description?: string;
  comments?: [author: Subject, text: string][];
}

export interface SampleProject {
  key: string;
  name: string;
  guests: Subject[];
  issues: SampleIssue[];
}

type Line = [Status, title: string, priority: number, labels: string, assignee?: Subject];

function issue(
  [status, title, priority, labels, assignee]: Line,
  more?: Partial<SampleIssue>,
): SampleIssue {
  return { status, title, priority, assignee, labels: labels.split(" ").filter(Boolean), ...more };
}

const WEBSITE: SampleIssue[] = [
  issue(["done", "Move the blog to the new layout", 2, "design", "reviewer"]),
  issue(["done", "Renew the TLS certificate automatically", 3, "chore", "admin"]),
  issue(["done", "Footer links overlap on narrow screens", 1, "bug", "member"]),
  issue(["done", "Publish the changelog as a feed", 1, "feature", "member"]),
  issue(["canceled", "Add a carousel to the home page", 0, "design"]),
  issue(["backlog", "Translate the help centre", 1, "docs"]),
  issue(["backlog", "Remove the unused icon font", 0, "chore"]),
  issue(["backlog", "Let customers download their invoices as one archive", 2, "feature"]),
  issue(["backlog", "Write a guide to single sign-on", 2, "docs", "admin"]),
  issue(["backlog", "The receipt shows the wrong currency symbol", 0, ""], {
    author: "guest",
    description: "We pay in euros, and the emailed receipt has a dollar sign. The amount is right.",
    comments: [["member", "Thank you. Could you attach the receipt?"]],
  }),
  issue(["todo", "Describe every image in the gallery", 2, "docs", "reviewer"]),
  issue(["todo", "Show a status page during maintenance", 2, "feature"]),
  issue(["todo", "Search ignores words with accents", 3, "bug", "member"]),
  issue([
    "todo",
    "Compare the plans side by side on the pricing page",
    3,
    "feature design",
    "admin",
  ]),
  issue(["review", "Resize photos before they are uploaded", 2, "feature", "member"], {
    comments: [["reviewer", "Works well. Portrait photos keep their orientation too."]],
  }),
  issue(["review", "The password reset link expires too early", 3, "bug", "reviewer"]),
  issue(["doing", "Upgrade the payment library", 2, "chore", "admin"]),
  issue(["doing", "Dark theme for the account pages", 2, "feature design", "reviewer"]),
  issue(["doing", "Checkout fails when the address has two lines", 4, "bug", "member"], {
    description:
      "The order is refused with a blank message whenever the second address line is filled in.\n" +
      "The payment provider takes one street field, so the two lines have to be joined first.",
    comments: [
      ["admin", "Three customers have written in about this since Monday."],
      ["member", "I can reproduce it. A fix is nearly ready."],
    ],
  }),
];

const MOBILE: SampleIssue[] = [
  issue(["done", "Sign in with a passkey", 3, "feature", "member"]),
  issue(["backlog", "A widget for recent orders", 1, "feature design"]),
  issue(["todo", "New screenshots for the store listing", 1, "docs", "admin"]),
  issue(["todo", "The keyboard hides the Pay button", 3, "bug", "reviewer"]),
  issue(["review", "Ask for notifications after the first order", 2, "feature", "reviewer"]),
  issue(["doing", "Crash when the camera is denied", 4, "bug", "member"]),
];

export const SAMPLE: SampleProject[] = [
  { key: "WEB", name: "Website", guests: ["guest"], issues: WEBSITE },
  { key: "APP", name: "Mobile app", guests: [], issues: MOBILE },
];
