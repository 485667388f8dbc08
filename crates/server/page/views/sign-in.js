// Asks for the server's token.

import { hasToken, signIn } from "../server.js";
import { html } from "../vendor/lit-html.js";

/** @param {SubmitEvent} event */
function submit(event) {
  event.preventDefault();
  signIn(`${new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")}`.trim());
}

/** Printable ASCII, since no other letters fit in a header. */
const TOKEN = String.raw`\s*[!-~]+\s*`;

export const signInForm = () => html`
  <form id="sign-in" class="card" @submit=${submit}>
    <h2>This server needs its token</h2>
    ${hasToken() ? html`<p class="error" role="alert">That token was refused.</p>` : ""}
    <div class="fields">
      <label class="grows">Token
        <input name="token" type="password" autocomplete="off" required pattern=${TOKEN}>
      </label>
      <button>Open</button>
    </div>
    <p class="error unfit" role="alert">A token has only ASCII letters, digits and punctuation, with no space.</p>
  </form>`;
