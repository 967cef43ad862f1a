// The server's endpoints, the token, and the library as it was last seen.

import { dialog, h } from "./dom.js";
import { t } from "./strings.js";

export const library = { version: "", skills: [], byId: new Map() };
export const libraryEvents = new EventTarget();
let asking;

export async function call(path, body, options = {}) {
  const response = await send(path, body, options);
  return response.status === 204 ? null : response.json();
}

/** A link cannot carry the token, so the file is fetched first. */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await send(path)).blob());
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** The name and the data of each server-sent event. */
export async function* stream(path, body, signal) {
  const reader = (await send(path, body, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const field = (name) => event.split("\n").find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
      if (field("data")) yield [field("event"), JSON.parse(field("data"))];
    }
  }
}

export async function refreshLibrary() {
  const fresh = await call(`console/api/library?known=${library.version}`);
  if (!fresh) return;
  Object.assign(library, fresh, { byId: new Map(fresh.skills.map((skill) => [skill.id, skill])) });
  libraryEvents.dispatchEvent(new Event("change"));
}

async function send(path, body, options) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
    const request = { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), ...options };
    const response = await fetch(path, request).catch((error) => {
      throw error.name === "AbortError" ? error : new Error(t("The server does not answer. Is it still running?"));
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const refusal = await response.json().catch(() => null);
      throw new Error(refusal?.error?.message ?? `HTTP ${response.status}`);
    }
    await (asking ??= askForToken(token).finally(() => (asking = null)));
  }
}

function askForToken(refused) {
  const field = h("input", { type: "password", required: true, pattern: " *[!-~]+ *", autocomplete: "off" });
  const form = h(
    "form",
    { method: "dialog" },
    h("label", t("Token"), field),
    refused && h("p.notice.bad", { role: "alert" }, t("That token was refused.")),
    h("p.muted", t("It is stored in this tab only.")),
    h(".actions", h("button.primary", t("Continue"))),
  );
  return new Promise((resolve) =>
    dialog(t("This server needs a token"), form).addEventListener("close", () => {
      sessionStorage.setItem("token", field.value.trim().split(":").pop()); // It may be pasted as NAME:SECRET.
      resolve();
    }),
  );
}
