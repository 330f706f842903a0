import "./sign-in.css";

import { useState } from "react";
import { Avatar } from "../controls/avatar";
import { submitting } from "../controls/forms";
import { useLoaded } from "../controls/loading";
import { sessionOf, signIn } from "./session";

/** Only the development server has any. */
async function fetchAccounts(): Promise<{ token: string; about: string }[]> {
  const response = await fetch("/development/accounts");
  return Object.values(await response.json());
}

function DevelopmentAccounts() {
  const { value: accounts } = useLoaded(fetchAccounts);
  if (!accounts) return null;
  return (
    <section className="accounts" aria-labelledby="development">
      <div className="callout">
        <h2 id="development">Development sign-in</h2>
        <p>These sample accounts have no passwords. Each tab can use a different one.</p>
      </div>
      {accounts.map(({ token, about }) => {
        const session = sessionOf(token);
        return (
          session && (
            <button key={token} type="button" onClick={() => signIn(session)}>
              <Avatar person={session.me} isDecorative />
              <strong>{session.me.name}</strong>
              <span className="muted">{about}</span>
            </button>
          )
        );
      })}
    </section>
  );
}

export function SignIn() {
  const [isWrong, setWrong] = useState(false);
  const submit = submitting(({ token = "" }) => {
    const session = sessionOf(token.trim());
    if (session) signIn(session);
    else setWrong(true);
  });
  return (
    <main className="sign-in">
      <img src="/icon.svg" alt="" width={44} height={44} />
      <h1>Sign in to Tracker</h1>
      <DevelopmentAccounts />
      <form className="stack" onSubmit={submit}>
        <label className="field">
          Access token
          <input name="token" type="password" required autoComplete="current-password" />
        </label>
        {isWrong && (
          <p className="problem" role="alert">
            That is not a token. Ask whoever runs your hub for one.
          </p>
        )}
        <button className="button" type="submit">
          Sign in with the token
        </button>
      </form>
    </main>
  );
}
