// The Scrabble board, and how the opponent rated its candidates.

import { ask, byId, element } from "./api.js";

const PREMIUMS = { d: "2L", t: "3L", q: "4L", D: "2W", T: "3W", Q: "4W" };
const EMPTY = "?";

export async function runScrabble(_, brain) {
  let game, start, typed, marked;

  const squareAt = (step) => [start.row + step * start.down, start.column + step * !start.down];
  const letterAt = ([row, column]) => game.squares[row]?.[column];

  // The word so far, with a dot for each board tile that it runs through, up to the next empty square.
  function spelling() {
    let word = "";
    for (const letter of [...typed, ""]) {
      while (start && ![EMPTY, undefined].includes(letterAt(squareAt(word.length)))) word += ".";
      word += letter;
    }
    return word;
  }

  // The rack's places that the typed letters use. Lower case is a blank.
  function usedPlaces() {
    const used = [];
    for (const letter of typed) {
      const tile = letter === letter.toUpperCase() ? letter : "?";
      used.push([...game.rack].findIndex((held, place) => held === tile && !used.includes(place)));
    }
    return used;
  }

  function makeTile(node, letter, ...kinds) {
    const blank = letter !== letter.toUpperCase() || letter === "?";
    node.textContent = letter === "?" ? "" : letter.toUpperCase();
    node.dataset.value = blank ? "" : game.values[letter];
    node.classList.add("tile", ...kinds, ...(blank ? ["blank"] : []));
    return node;
  }

  function drawBoard() {
    const word = spelling();
    const pending = new Map([...word].map((letter, step) => [String(squareAt(step)), letter]));
    byId("board").style.setProperty("--size", game.layout.length);
    byId("board").replaceChildren(...game.layout.flatMap((marks, row) => [...marks].map((mark, column) => {
      const square = element("div", PREMIUMS[mark] ?? "");
      const place = String([row, column]);
      Object.assign(square.dataset, { premium: mark, square: `${row + 1}${String.fromCharCode(65 + column)}` });
      if (letterAt([row, column]) !== EMPTY) makeTile(square, letterAt([row, column]), ...(game.last.map(String).includes(place) ? ["last"] : []));
      else if (pending.has(place)) makeTile(square, pending.get(place), "pending");
      else if (start && place === String(squareAt(word.length))) Object.assign(square, { textContent: start.down ? "↓" : "→", className: "cursor" });
      square.onclick = () => {
        [start, typed] = [{ row, column, down: start?.row === row && start.column === column && !start.down }, []];
        drawBoard();
      };
      return square;
    })));
    const used = usedPlaces();
    byId("rack").replaceChildren(...[...game.rack].map((letter, place) => {
      const tile = makeTile(element("button"), letter, ...(used.includes(place) ? ["used"] : marked.has(place) ? ["marked"] : []));
      tile.onclick = () => (marked.delete(place) || marked.add(place), drawBoard());
      return tile;
    }));
  }

  function line(tag, left, right, className) {
    const node = element(tag, "", className);
    node.append(element("span", left), element("span", right));
    return node;
  }

  function show(state) {
    if (!state) return;
    [game, start, typed, marked] = [state, null, [], new Set()];
    const [ours, theirs] = game.scores;
    const result = ours > theirs ? "You won." : ours < theirs ? "You lost." : "A tie.";
    byId("scores").textContent = `You ${ours} - ${theirs} ${game.opponent}${game.over ? `. ${result}` : ""}`;
    byId("bag").textContent = `${game.bag} tiles in the bag`;
    byId("rated-heading").textContent = `How the ${game.opponent.toLowerCase()} rated its last choices`;
    byId("history").replaceChildren(...game.history.toReversed().map(([player, move, score]) => line("li", move, score, player ? "theirs" : "")));
    byId("rated").replaceChildren(...game.rated.map(({ row, move, score, rating }) => {
      const button = line("button", move, `${score} points, ${(100 * rating).toFixed(0)}%`);
      button.style.setProperty("--rating", `${100 * rating}%`);
      button.onclick = async () => {
        for (const other of byId("rated").children) other.classList.toggle("shown", other === button);
        const reply = brain && (await ask("candidate", { row }));
        if (reply) brain.show(reply.levels);
      };
      return button;
    }));
    byId("rated").firstChild?.click();
    drawBoard();
  }

  function complain(text) {
    byId("message").textContent = text;
  }

  async function submit() {
    if (!typed.length) return complain("Click a square and type a word first.");
    const [row, column] = [start.row + 1, String.fromCharCode(65 + start.column)];
    show(await ask("move", { square: start.down ? `${column}${row}` : `${row}${column}`, word: spelling() }));
  }

  onkeydown = (event) => {
    if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey || !start) return;
    if (event.key === "Enter") submit();
    else if (event.key === "Backspace") typed.pop();
    else if (event.key === "Escape") [start, typed] = [null, []];
    else if (/^[a-z]$/i.test(event.key) && letterAt(squareAt(spelling().length))) {
      const playable = [event.key.toUpperCase(), event.key.toLowerCase()].find((letter) => {
        typed.push(letter);
        const held = !usedPlaces().includes(-1);
        typed.pop();
        return held;
      });
      if (playable) typed.push(playable);
      else complain(`You have no ${event.key.toUpperCase()}, and no blank.`);
    } else return;
    event.preventDefault();
    drawBoard();
  };
  byId("submit").onclick = submit;
  byId("pass").onclick = async () => show(await ask("move"));
  byId("again").onclick = async () => show(await ask("restart"));
  byId("exchange").onclick = async () => {
    if (!marked.size) return complain("Click the rack tiles to exchange first.");
    show(await ask("move", { exchange: [...marked].map((place) => game.rack[place]).join("") }));
  };
  byId("brain-heading").textContent = "Where this choice differed from the rest";
  byId("scrabble").hidden = byId("thoughts").hidden = false;
  show(await ask("state"));
}
