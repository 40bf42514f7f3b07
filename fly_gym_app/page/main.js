import { ask, byId, sleep } from "./api.js";
import { BrainPanel } from "./brain.js";
import { runLive } from "./live.js";
import { runScrabble } from "./scrabble.js";

let setup = await ask("setup");
while (setup && !setup.mode) {
  byId("progress").value = setup.progress;
  await sleep(400);
  setup = await ask("setup");
}
byId("training").hidden = true;
if (setup) {
  byId("main").hidden = false;
  byId("title").textContent = setup.title;
  const brain = setup.brain && new BrainPanel(setup.brain, setup.interventions);
  (setup.mode === "scrabble" ? runScrabble : runLive)(setup, brain);
}
