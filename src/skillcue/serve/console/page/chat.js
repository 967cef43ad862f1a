// Chat beside the trace, and look back at stored turns.

import { call, download, library, stream } from "./api.js";
import { caseDialog } from "./case.js";
import { address, badge, button, dialog, empty, failure, fill, h, prose, toast } from "./dom.js";
import { t } from "./strings.js";
import { traceParts, usedIn } from "./trace.js";

const TITLE_CHARACTERS = 60;

export function chatView() {
  let opened = ""; // "c:<conversation id>", "t:<trace id>" for a turn that stood alone, or "" for a new conversation.
  let turns = [], chosen, running;
  const thread = h(".thread", { role: "log", "aria-label": t("Chat") });
  const pane = h("aside.card.trace", { "aria-label": t("Trace") });
  const earlier = h("select", { "aria-label": t("Earlier conversations"), onchange: () => load(earlier.value) });
  const remove = button(t("Delete"), confirmDeletion);
  const field = h("textarea", { rows: 2, placeholder: t("Message"), "aria-label": t("Message"), "data-first": true, onkeydown });
  const send = h("button.primary", t("Send"));
  const toolbar = h(".toolbar", earlier, button(t("New"), () => (load(""), field.focus())), remove);
  const element = h(".page.full", h(".split.even", h(".card.chat", toolbar, thread, h("form.composer", { onsubmit }, field, send)), pane));

  function onkeydown(event) {
    // The Enter that ends a Chinese input method's composition must not send. Safari tells it only by this code.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    if (!running) send.click();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (running) return running.abort();
    if (!field.value.trim()) return;
    if (opened.startsWith("t:")) [opened, turns] = ["", []];
    const turn = { request: field.value.trim(), response: "", trace: { steps: [] } };
    turns.push((chosen = turn));
    [field.value, running] = ["", new AbortController()];
    draw();
    try {
      await answer(turn, running.signal);
    } catch (error) {
      turn.error = error.name === "AbortError" ? new Error(t("Stopped.")) : error;
      field.value ||= turn.request;
    }
    running = null;
    draw();
    listEarlier();
  }

  async function answer(turn, signal) {
    const body = { message: turn.request, conversation_id: opened.slice(2) || undefined, stream: true };
    for await (const [name, data] of stream("chat", body, signal)) {
      if (name === "error") throw new Error(data.error.message);
      if (name === "reply") {
        opened = `c:${data.conversation_id}`;
        return Object.assign(turn, { response: data.response, trace: data.trace, files: data.files });
      }
      if (name === "text") turn.response += data.text;
      if (name === "step") turn.trace.steps.push(data);
      thread.lastChild.replaceWith(exchange(turn));
      thread.scrollTop = thread.scrollHeight;
      if (name === "step") drawTrace();
    }
    throw new Error(t("The server does not answer. Is it still running?"));
  }

  async function load(key) {
    [opened, turns] = [key, []];
    try {
      const id = encodeURIComponent(key.slice(2));
      const found = !key ? [] : key[0] === "c" ? (await call(`conversations/${id}`)).turns : [await call(`traces/${id}`)];
      if (opened !== key) return;
      turns = found;
    } catch (error) {
      opened = "";
      toast(error.message);
    }
    chosen = turns.at(-1);
    draw();
  }

  async function listEarlier() {
    const [{ conversations }, { traces }] = await Promise.all([call("conversations"), call("traces?limit=20")]);
    const option = (value, title) => h("option", { value }, title.slice(0, TITLE_CHARACTERS));
    const group = (label, options) => options.length > 0 && h("optgroup", { label }, options);
    fill(
      earlier,
      option("", t("New conversation")),
      group(t("Earlier conversations"), conversations.map((one) => option(`c:${one.id}`, one.title))),
      group(t("Single runs and failed turns"), traces.filter((one) => !one.number).map((one) => option(`t:${one.id}`, one.request))),
    );
    earlier.value = opened;
  }

  function confirmDeletion() {
    const path = `${opened[0] === "c" ? "conversations" : "traces"}/${encodeURIComponent(opened.slice(2))}`;
    const erase = () => {
      box.close();
      call(path, undefined, { method: "DELETE" }).then(() => (load(""), listEarlier(), field.focus()), (error) => toast(error.message));
    };
    const actions = h(".actions", button(t("Cancel"), () => box.close()), button(t("Delete"), erase, "danger"));
    const box = dialog(t("Delete this conversation?"), h("p", t("Its traces and its files go with it.")), actions);
  }

  function exchange(turn) {
    const used = usedIn(turn.trace), waiting = running && turn === turns.at(-1);
    const show = () => {
      chosen = turn;
      thread.querySelectorAll("[aria-pressed]").forEach((one) => (one.ariaPressed = String(one === inspect)));
      drawTrace();
    };
    const inspect = h("button.link", { type: "button", "aria-pressed": String(turn === chosen), onclick: show }, t("Trace"));
    const silence = !turn.error && h("p.muted", waiting ? t("Working…") : t("No model answered. The request was routed and loaded."));
    return h(
      "article",
      h("p.asked", turn.request),
      turn.response ? h(".answered", prose(turn.response)) : silence,
      turn.error && failure(turn.error),
      turn.files?.length > 0 && h(".line", turn.files.map(fileButton)),
      h(".line", used.map((id) => badge(id, "good")), turn.trace.unused?.map((id) => badge(t("{0} went unused", id), "warn")), inspect),
    );
  }

  function fileButton(path) {
    const name = path.split("/").pop();
    const source = `conversations/${encodeURIComponent(opened.slice(2))}/file?path=${encodeURIComponent(path)}`;
    return button(t("Download {0}", name), () => download(source, name).catch((error) => toast(error.message)));
  }

  function drawTrace() {
    if (!chosen) return fill(pane, empty(t("The trace appears here"), t("It shows what was offered, who loaded each skill, and what that cost.")));
    const { request, trace } = chosen;
    const history = turns.slice(0, turns.indexOf(chosen)).filter((turn) => !turn.error).map((turn) => turn.request);
    const teach = () => caseDialog({ request, history, used: usedIn(trace), unused: trace.unused });
    fill(pane, h(".heading", h("h2", t("Trace")), button(t("Make a case"), teach)), traceParts(trace));
  }

  function draw() {
    const advice = library.model ? t("Each turn is stored with its trace.") : t("No model is set, so requests are only routed and loaded. Start the server with --model.");
    fill(thread, turns.length ? turns.map(exchange) : empty(t("Talk to the agent"), advice));
    thread.scrollTop = thread.scrollHeight;
    fill(send, running ? t("Stop") : t("Send"));
    for (const control of toolbar.children) control.disabled = Boolean(running) || (control === remove && !opened);
    earlier.value = opened;
    if (element.isConnected) history.replaceState(null, "", address("chat", opened));
    drawTrace();
  }

  function open(key) {
    if (key && key !== opened && !running) load(key);
    else draw();
    listEarlier();
  }

  return { element, open, refresh() {} };
}
