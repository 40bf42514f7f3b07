// The brain as a point cloud, and the controls that act on a population.

import { ask, byId, bytes, element } from "./api.js";

const VIEWS = { Front: [0, 0], Top: [0, Math.PI / 2], Side: [Math.PI / 2, 0] };
const SELECTED = 0xffe8d456; // pixels are ABGR
const LARGE_FROM = 150;

const colours = (rgb) =>
  Uint32Array.from({ length: 256 }, (_, i) => 0xff000000 | (rgb[3 * i + 2] << 16) | (rgb[3 * i + 1] << 8) | rgb[3 * i]);

export class BrainPanel {
  constructor({ points, caption, labels, names, heat, signed }, interventions) {
    this.points = new Float32Array(bytes(points).buffer);
    this.levels = new Uint8Array(this.points.length / 3);
    [this.labels, this.heat, this.signed] = [labels, colours(bytes(heat)), colours(bytes(signed))];
    this.pen = byId("cloud").getContext("2d");
    this.image = this.pen.createImageData(byId("cloud").width, byId("cloud").height);
    this.brightest = new Int16Array(this.image.width * this.image.height);
    byId("brain").hidden = false;
    byId("caption").textContent = `${caption}. Drag to rotate.`;
    byId("names").append(...names.map((name) => element("option", name)));
    this.listen();
    this.list(interventions);
    this.turn(0, 0);
  }

  listen() {
    for (const button of byId("views").children) button.onclick = () => this.turn(...VIEWS[button.textContent]);
    byId("cloud").onpointerdown = (event) => byId("cloud").setPointerCapture(event.pointerId);
    byId("cloud").onpointermove = (event) => {
      if (event.buttons) this.turn(this.yaw + event.movementX / 120, this.pitch + event.movementY / 120);
    };
    byId("cells").onchange = () => this.select(byId("cells").value.trim());
    for (const action of ["silence", "stimulate", "restore"]) {
      byId(action).onclick = async () => {
        const cells = byId("cells").value.trim() || (action === "restore" ? "*" : "");
        const reply = await ask("intervene", { action, cells, current: Number(byId("current").value) });
        if (reply) this.list(reply.interventions);
      };
    }
  }

  async select(cells) {
    const reply = cells && (await ask("select", { cells }));
    this.selected = reply ? bytes(reply.selected) : null;
    byId("selection").textContent = reply ? `${reply.count.toLocaleString("en")} cells selected, ${reply.drawn.toLocaleString("en")} drawn.` : "";
    this.draw();
  }

  list(interventions) {
    byId("interventions").textContent = Object.entries(interventions).map(([cells, done]) => `${cells}: ${done}.`).join(" ");
  }

  turn(yaw, pitch) {
    Object.assign(this, { yaw, pitch });
    const { points } = this;
    this.reach = 0.3;
    for (let i = 0; i < points.length; i += 3) this.reach = Math.max(this.reach, Math.abs(points[i + 1]));
    this.places = Int32Array.from(this.levels, (_, cell) => {
      const [x, y] = this.project(points[3 * cell], points[3 * cell + 1], points[3 * cell + 2]);
      return x >= 0 && y >= 0 && x < this.image.width - 1 && y < this.image.height - 1 ? y * this.image.width + x : -1;
    });
    this.draw();
  }

  project(x, y, z) {
    const { width, height } = this.image;
    const scale = 0.48 * Math.min(width, height / this.reach);
    const across = x * Math.cos(this.yaw) + z * Math.sin(this.yaw);
    const depth = z * Math.cos(this.yaw) - x * Math.sin(this.yaw);
    const down = y * Math.cos(this.pitch) - depth * Math.sin(this.pitch);
    return [Math.round(width / 2 + scale * across), Math.round(height / 2 + scale * down)];
  }

  show(levels) {
    this.levels = bytes(levels);
    this.draw();
  }

  draw() {
    const { places, levels, brightest, heat, selected, pen } = this;
    const pixels = new Uint32Array(this.image.data.buffer).fill(0xff000000);
    const spots = [0, 1, this.image.width, this.image.width + 1];
    brightest.fill(-1);
    for (let cell = 0; cell < places.length; cell++) {
      if (places[cell] < 0) continue;
      const chosen = selected?.[cell];
      const rank = chosen ? 256 : levels[cell];
      for (let spot = 0; spot < (rank > LARGE_FROM ? 4 : 1); spot++) {
        const at = places[cell] + spots[spot];
        if (rank > brightest[at]) {
          brightest[at] = rank;
          pixels[at] = chosen ? SELECTED : heat[rank];
        }
      }
    }
    pen.putImageData(this.image, 0, 0);
    Object.assign(pen, { font: "12px system-ui", textAlign: "center", fillStyle: "#e8ecf2", lineWidth: 3 });
    for (const [name, x, y] of this.labels) {
      pen.strokeText(name, ...this.project(x, y, 0));
      pen.fillText(name, ...this.project(x, y, 0));
    }
  }

  // Adds one moment to the strip of descending traces.
  scroll(bands) {
    const values = bytes(bands);
    const strip = byId("strip");
    if (byId("traces").hidden) [byId("traces").hidden, strip.height] = [false, values.length];
    const pen = strip.getContext("2d");
    const column = Uint32Array.from(values, (value) => this.signed[value]);
    pen.drawImage(strip, -1, 0);
    pen.putImageData(new ImageData(new Uint8ClampedArray(column.buffer), 1), strip.width - 1, 0);
  }
}
