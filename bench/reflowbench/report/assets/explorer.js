// Draws what report/explorer.py computed; no number is worked out here.
const toy = JSON.parse(document.getElementById("toy").textContent);
const slider = document.getElementById("batch");
const shade = (name) => getComputedStyle(slider).getPropertyValue(name);

// Points arrive as base64 little-endian 16-bit pairs that span the canvas.
function points(packed) {
  const view = new DataView(Uint8Array.from(atob(packed), (c) => c.charCodeAt(0)).buffer);
  const at = (offset) => view.getUint16(offset, true) / 65535;
  return Array.from({ length: view.byteLength / 4 }, (_, i) => [at(4 * i), 1 - at(4 * i + 2)]);
}

// `frames[k][i]` is the k-th vertex of line i; `dots` is a list of [points, colour].
function paint(id, frames, colour, dots) {
  const canvas = document.getElementById(id);
  const pen = canvas.getContext("2d");
  const size = canvas.width;
  pen.clearRect(0, 0, size, size);
  Object.assign(pen, { strokeStyle: colour, lineWidth: 1.6, globalAlpha: 0.55 });
  frames[0].forEach((_, i) => {
    pen.beginPath();
    for (const frame of frames) pen.lineTo(size * frame[i][0], size * frame[i][1]);
    pen.stroke();
  });
  pen.globalAlpha = 1;
  for (const [cloud, fill] of dots) {
    pen.fillStyle = fill;
    for (const [x, y] of cloud) {
      pen.beginPath();
      pen.arc(size * x, size * y, 3.2, 0, 2 * Math.PI);
      pen.fill();
    }
  }
}

function show() {
  const [SOURCE, TARGET, COLOUR] = ["--ink", "--faint", "--accent"].map(shade);
  const mode = toy.modes[document.querySelector("[name=mode]:checked").value];
  const state = mode.states[slider.value];
  const batch = toy.batches[slider.value];
  const [source, target] = [points(toy.source), points(toy.target)];
  const [ends, euler] = [points(state.ends), points(state.euler)];
  const paths = state.paths.map(points);
  const landed = paths.at(-1);
  paint("pairs", [source, ends], COLOUR, [[ends, TARGET], [source, SOURCE]]);
  paint("paths", paths, COLOUR, [[target, TARGET], [paths[0], SOURCE]]);
  paint("euler", [landed, euler], TARGET, [[landed, TARGET], [euler, COLOUR]]);
  const size = batch === 1 ? "1 (independent)" : String(batch);
  document.getElementById("batch-size").value = size;
  slider.setAttribute("aria-valuetext", size);
  document.getElementById("cost").textContent = state.cost.toFixed(2);
  document.getElementById("crossings").textContent = state.crossings;
  document.getElementById("error").textContent = state.error.toFixed(2);
}

document.querySelector(".controls").addEventListener("input", show);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
// After Back, the browser restores the controls only once the scripts have run.
addEventListener("pageshow", () => setTimeout(show));
show();
