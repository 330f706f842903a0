// ProseMirror in a browser, against a hub.

import { testEditors, withEditors } from "./support/rich-editors.js";

testEditors(withEditors("prosemirror"));
