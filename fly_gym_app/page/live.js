// Watching an agent, or playing Pong: the page asks for each frame, so closing it stops the work.

import { ask, byId, sleep } from "./api.js";

const KEYS = { ArrowLeft: -1, KeyA: -1, ArrowRight: 1, KeyD: 1 };
const PAUSE_AFTER_POINT_MS = 700;

export async function runLive({ mode, rate, stride = 1, shuffled, seed }, brain) {
  const held = new Set();
  let paused = false;

  function show(frame) {
    if (!frame) return setPaused(true);
    byId("world").src = frame.world;
    byId("status").textContent = frame.status;
    byId("eyes").hidden = !frame.eyes;
    frame.eyes?.forEach((eye, side) => (byId("eyes").querySelectorAll("img")[side].src = eye));
    brain?.show(frame.levels);
    brain?.scroll(frame.bands);
  }

  function setPaused(value) {
    paused = value;
    byId("pause").textContent = paused ? "Play" : "Pause";
  }

  byId("live").hidden = false;
  for (const part of document.querySelectorAll("[data-mode]")) part.hidden = part.dataset.mode !== mode;
  byId("pause").onclick = () => setPaused(!paused);
  if (mode === "watch") {
    byId("seed").value = seed;
    byId("shuffled").checked = shuffled;
    byId("shuffle-label").hidden = !brain;
    byId("step").onclick = async () => (setPaused(true), show(await ask("step", { count: 1 })));
    byId("reset").onclick = async () => show(await ask("reset", { seed: Number(byId("seed").value) }));
    byId("shuffled").onchange = async () => {
      setPaused(true);
      if (await ask("switch", { shuffled: byId("shuffled").checked })) location.reload();
    };
  } else {
    onkeydown = (event) => {
      if (event.target.matches("input") || !(event.code in KEYS || event.code === "Space")) return;
      event.preventDefault();
      if (event.code !== "Space") held.add(event.code);
      else if (!event.repeat) setPaused(!paused);
    };
    onkeyup = (event) => held.delete(event.code);
    onblur = () => held.clear();
    document.addEventListener("click", () => document.activeElement.matches("button") && document.activeElement.blur());
    show(await ask("step"));
    setPaused(true);
  }

  const times = [];
  for (let due = performance.now(); ; ) {
    if (!paused) {
      const move = 1 + Math.sign([...held].reduce((sum, key) => sum + KEYS[key], 0));
      const frame = await ask("step", mode === "watch" ? { count: stride } : { move });
      show(frame);
      if (frame?.point) await sleep(PAUSE_AFTER_POINT_MS);
      times.push(performance.now());
      if (times.length > 60) times.shift();
      if (times.length > 5) byId("fps").textContent = `${Math.round((1000 * (times.length - 1)) / (times.at(-1) - times[0]))} frames a second`;
    } else times.length = 0;
    due = Math.max(due + (paused ? 30 : (1000 * stride) / rate), performance.now() - 100);
    await sleep(due - performance.now());
  }
}
