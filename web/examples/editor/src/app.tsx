import { useState } from "react";
import type { Client, Room } from "syncline";
import { Editor } from "./editor";
import { People, type User } from "./people";
import { Connection, Drafts, Saves } from "./saves";

export function App({ client, room, user }: { client: Client; room: Room; user: User }) {
  const [error, setError] = useState<Error>();
  return (
    <>
      <header>
        <h1>Team notes</h1>
        <Connection client={client} />
      </header>
      <main>
        <Editor room={room} onError={setError} />
        <aside>
          {error && (
            <section className="problem" role="alert">
              <h2>An edit was not made</h2>
              <p>{error.message}</p>
              <button type="button" onClick={() => setError(undefined)}>
                Dismiss
              </button>
            </section>
          )}
          <Drafts room={room} onError={setError} />
          <Saves client={client} room={room} />
          <People room={room} user={user} />
        </aside>
      </main>
    </>
  );
}
