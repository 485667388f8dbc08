// What to do with a server that has no measurements yet.

import { hasToken } from "../server.js";
import { html } from "../vendor/lit-html.js";

const TARGETS = `service,url
eu,https://eu.example.org/health
us,https://us.example.org/health`;

/** A word for the shell. @param {string} text */
const quoted = (text) => (/^[\w:/.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

export function firstSteps() {
  const server = new URL(".", location.href).href.slice(0, -1);
  const post = [
    `curl ${quoted(`${server}/v1/measurements`)} -H 'Content-Type: application/json'`,
    ...(hasToken() ? ['-H "Authorization: Bearer $QOSCAST_TOKEN"'] : []),
    `-d '{"measurements": [{"user": "fra", "service": "eu", "values": {"http_ms": 23}}]}'`,
  ];
  return html`
    <section id="first-steps" class="card">
      <h2>No measurement has a value yet</h2>
      <p>1. List the services in <code>targets.csv</code>. A URL is http, https, tcp or icmp.</p>
      <pre>${TARGETS}</pre>
      <p>
        2. Run the agent on each machine that calls them, under a name of its own.
        ${hasToken() ? html`Set <code>QOSCAST_TOKEN</code> to this server's token first.` : ""}
      </p>
      <pre>qoscast probe --server ${quoted(server)} --user fra --targets targets.csv</pre>
      <p>Or send measurements of your own:</p>
      <pre>${post.join(" \\\n  ")}</pre>
      <p class="note">This page fills by itself once the first value has come.</p>
    </section>`;
}
