// Talking to the server, and small helpers for the page.

export const byId = (id) => document.getElementById(id);
export const bytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Resolves to the reply or, once the error is on show, to null.
export async function ask(command, parameters = {}) {
  try {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(parameters) };
    const reply = await (await fetch(`api/${command}`, options)).json();
    if (reply.error || command !== "step") byId("message").textContent = reply.error ?? "";
    return reply.error ? null : reply;
  } catch {
    byId("message").textContent = "The server has stopped.";
    return null;
  }
}
