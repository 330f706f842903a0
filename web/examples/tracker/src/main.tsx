import "@fontsource-variable/inter";
import "./theme.css";
import "./controls/controls.css";

import { registerSW } from "virtual:pwa-register";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Client } from "syncline";
import { mutators } from "../rules.js";
import { Boundary, Failure } from "./controls/notice";
import { notify, Toast } from "./controls/toast";
import { currentSession } from "./session/session";
import { SignIn } from "./session/sign-in";
import { App } from "./workspace/app";

const root = createRoot(document.getElementById("app") as HTMLElement);

async function start() {
  const session = currentSession();
  if (!session) return <SignIn />;
  const client = await Client.open({
    // A store belongs to one person, so that their unsent changes never go out as someone else's.
    store: `tracker-${session.me.id}`,
    hub: `${location.origin.replace(/^http/, "ws")}/sync`,
    token: session.token,
    mutators,
  });
  return <App client={client} me={session.me} />;
}

const page = await start().catch((error) => <Failure error={error} />);
root.render(
  <StrictMode>
    <Boundary>{page}</Boundary>
    <Toast />
  </StrictMode>,
);

// From now on the app loads from the device. A new version waits until it is asked for.
const update = registerSW({
  onNeedRefresh: () =>
    notify({ text: "A new version is ready.", action: { name: "Reload", run: () => update() } }),
});
