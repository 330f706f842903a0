import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Client } from "syncline";
import { App } from "./app";
import { userNamed } from "./people";

const root = createRoot(document.getElementById("app") as HTMLElement);
const user = userNamed(new URLSearchParams(location.search).get("user"));

try {
  // Each name has a store of its own, so that one browser can stand in for several devices.
  const client = await Client.open({ store: `notes-${user.name}`, hub: import.meta.env.VITE_HUB });
  const room = await client.room("example/notes");
  room.presence.update({ user });
  root.render(
    <StrictMode>
      <App client={client} room={room} user={user} />
    </StrictMode>,
  );
} catch (error) {
  root.render(<p role="alert">The notes could not be opened. {String(error)}</p>);
}
