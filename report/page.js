// Draws the report from the data that page.c wrote. Names reach the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const { title, findings, maps, functions, texts } = JSON.parse(byId("data").textContent);

// The fields of a function, and of each of its sites.
const [NAME, BINARY, ADDRESS, SIZE, SAMPLES, BRANCHES, SITES] = [0, 1, 2, 3, 4, 5, 6];
const SITE_FIELDS = ["offset", "executed", "taken", "line", "file", "quote", "inlined"];
const ROW_HEIGHT = 26;
const MAP_COLUMNS = 192;
const HEAT = [[253, 224, 139], [249, 152, 66], [221, 66, 50], [122, 12, 66]];

const count = new Intl.NumberFormat("en").format;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const hex = (number) => `0x${number.toString(16)}`;
const lastPart = (path) => path.slice(path.lastIndexOf("/") + 1);
const binaryNames = findings.binaries.map((binary) => lastPart(binary.path));
const sampleShare = (samples) => samples / (findings.samples || 1);

function bytes(size) {
  const step = size < 1 << 10 ? 0 : size < 1 << 20 ? 1 : 2;
  return `${+(size / 1024 ** step).toFixed(step && 1)} ${["B", "KiB", "MiB"][step]}`;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function bar(tag, share, text) {
  const made = element(tag, { className: "bar number" }, text);
  made.style.setProperty("--share", percent(share));
  return made;
}

const numberCell = (text) => element("td", { className: "number" }, text);
const textCell = (text, tip = text) => element("td", { className: "clipped", title: tip }, text);
const codeCell = (text, tip = text) => element("td", { className: "clipped code", title: tip }, text);
const sourceCell = (file, line) => line ? textCell(`${lastPart(file)}:${line}`, `${file}:${line}`) : textCell("");

// A column is [heading, width, the cell for a row].
function table(columns, rows) {
  const body = rows.map((row) => element("tr", {}, ...columns.map(([, , cell]) => cell(row))));
  const headings = columns.map(([heading, width], i) => {
    const isNumber = body[0]?.children[i].classList.contains("number");
    const made = element("th", { className: isNumber ? "number" : "" }, heading);
    made.style.width = width;
    return made;
  });
  const made = element("table", {}, element("tr", {}, ...headings));
  body.forEach((row) => made.append(row));
  return made;
}

function showVerdict() {
  const { verdict, lookahead } = findings;
  document.title = `${title}: fdotap report`;
  byId("title").textContent = title;
  byId("totals").textContent = [
    `${findings.mode} mode`,
    findings.seconds && `${findings.seconds.toFixed(1)} s`,
    `${count(findings.samples)} samples`,
    findings.branch_entries && `${count(findings.branch_entries)} branches`,
    lookahead?.traces && `${percent(lookahead.complete / lookahead.traces)} of traces complete`,
  ].filter(Boolean).join(" · ");
  byId("verdict").className = byId("level").textContent = verdict.level;
  byId("judged").textContent = lastPart(verdict.binary ?? "");
  byId("summary").textContent = `${verdict.summary} ${verdict.reason}`;
  byId("notes").append(...verdict.notes.map((note) => element("li", {}, note)));
  const evidence = [
    verdict.binary && ["overlap of two halves", percent(verdict.overlap)],
    verdict.functions && [`functions with ${verdict.enough}+ ${verdict.unit}`,
      `${count(verdict.functions_with_enough)} of ${count(verdict.functions)}`],
    ["lost", percent(verdict.lost_share)],
    ["in no binary", percent(verdict.unattributed_share)],
  ];
  for (const [label, value] of evidence.filter(Boolean))
    byId("evidence").append(element("div", {}, element("dt", {}, label), element("dd", {}, value)));
}

function heatColour(heat) {
  const position = heat * (HEAT.length - 1), low = Math.min(Math.floor(position), HEAT.length - 2);
  return `rgb(${HEAT[low].map((from, i) => from + (HEAT[low + 1][i] - from) * (position - low))})`;
}

function drawMap(canvas, cells) {
  const side = 16, most = Math.log1p(Math.max(...cells)), context = canvas.getContext("2d");
  canvas.width = MAP_COLUMNS * side;
  canvas.height = Math.ceil(cells.length / MAP_COLUMNS) * side;
  const cold = getComputedStyle(document.body).getPropertyValue("--cold");
  cells.forEach((value, i) => {
    context.fillStyle = value ? heatColour(Math.log1p(value) / most) : cold;
    context.fillRect((i % MAP_COLUMNS) * side, Math.floor(i / MAP_COLUMNS) * side, side - 2, side - 2);
  });
}

function showMap({ binary, unit, start, cell_size: cellSize, cells }) {
  const canvas = element("canvas", { role: "img", ariaLabel: `Heat map of ${binaryNames[binary]}` });
  const hot = cells.filter(Boolean).length;
  const usual = `${binaryNames[binary]}: ${bytes(cells.length * cellSize)} of code from ${start}, ` +
    `${bytes(cellSize)} to a cell; ${percent(hot / cells.length)} of the cells have ${unit}`;
  const caption = element("figcaption", { className: "quiet" }, usual);
  const pointedAt = (event) => {
    const side = canvas.clientWidth / MAP_COLUMNS;
    const cell = Math.floor(event.offsetY / side) * MAP_COLUMNS + Math.floor(event.offsetX / side);
    const address = Number(start) + cell * cellSize;
    const hottest = functions.find((f) =>
      f[BINARY] === binary && f[ADDRESS] < address + cellSize && f[ADDRESS] + f[SIZE] > address);
    return { value: cells[cell], address, hottest };
  };
  canvas.onmousemove = (event) => {
    const { value, address, hottest } = pointedAt(event);
    caption.textContent = value === undefined ? usual :
      `${hex(address)}: ${count(value)} ${unit}${hottest ? `, ${hottest[NAME]}` : ""}`;
  };
  canvas.onmouseleave = () => { caption.textContent = usual; };
  canvas.onclick = (event) => {
    const { hottest } = pointedAt(event);
    if (hottest) choose(hottest);
  };
  drawMap(canvas, cells);
  byId("maps").append(element("figure", {}, canvas, caption));
}

const COLUMNS = [
  { label: "Name", key: (f) => f[NAME], direction: 1 },
  { label: "Binary", key: (f) => binaryNames[f[BINARY]], direction: 1 },
  { label: "Samples", key: (f) => f[SAMPLES], direction: -1 },
  { label: "Branches", key: (f) => f[BRANCHES], direction: -1 },
  { label: "Size", key: (f) => f[SIZE], direction: -1 },
];
const list = { column: COLUMNS[2], direction: -1, sorted: functions, shown: functions, chosen: null };

// Only the rows in sight exist, so the number of functions does not matter.
function drawRows() {
  const scroller = byId("scroller"), first = Math.floor(scroller.scrollTop / ROW_HEIGHT);
  const inSight = list.shown.slice(first, first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 1);
  byId("rows").replaceChildren(...inSight.map((f, i) => {
    const samples = bar("span", f[SAMPLES] / (functions[0][SAMPLES] || 1), percent(sampleShare(f[SAMPLES])));
    samples.title = `${count(f[SAMPLES])} samples`;
    const row = element("div",
      { className: "function", role: "option", ariaSelected: f === list.chosen, onclick: () => choose(f) },
      element("span", { title: f[NAME] }, f[NAME]),
      element("span", { title: findings.binaries[f[BINARY]].path }, binaryNames[f[BINARY]]),
      samples, element("span", {}, count(f[BRANCHES])), element("span", {}, f[SIZE] ? bytes(f[SIZE]) : ""));
    row.style.top = `${(first + i) * ROW_HEIGHT}px`;
    return row;
  }));
}

function filter() {
  const words = byId("search").value.toLowerCase().split(" ").filter(Boolean);
  list.shown = !words.length ? list.sorted : list.sorted.filter((f) => {
    const text = `${f[NAME]} ${binaryNames[f[BINARY]]}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  byId("matches").textContent = (words.length ? `${count(list.shown.length)} of ` : "") + count(functions.length);
  byId("rows").style.height = `${list.shown.length * ROW_HEIGHT}px`;
  byId("scroller").scrollTop = 0;
  drawRows();
}

function drawColumns() {
  byId("columns").replaceChildren(...COLUMNS.map((column) => {
    const isSorted = column === list.column;
    return element("button", { className: isSorted ? "sorted" : "", onclick: () => sortBy(column) },
      column.label + (isSorted ? (list.direction > 0 ? " ▴" : " ▾") : ""));
  }));
}

function sortBy(column) {
  const { key } = column, direction = column === list.column ? -list.direction : column.direction;
  Object.assign(list, { column, direction });
  list.sorted = [...functions].sort((a, b) => direction * ((key(a) > key(b)) - (key(a) < key(b))));
  drawColumns();
  byId("columns").children[COLUMNS.indexOf(column)].focus();
  filter();
}

function sitesOf(f) {
  const sites = [];
  for (let at = SITES; at < f.length; at += SITE_FIELDS.length)
    sites.push(Object.fromEntries(SITE_FIELDS.map((field, i) => [field, f[at + i]])));
  return sites.sort((a, b) => b.executed - a.executed);
}

function siteTable(sites, areBranches) {
  const inlined = (site) => texts[site.inlined] && `inlined from ${texts[site.inlined]}`;
  const most = Math.max(...sites.map((site) => site.executed));
  return table([
    ["Offset", "68px", (site) => codeCell(`+${hex(site.offset)}`)],
    areBranches ? ["Executed", "84px", (site) => numberCell(count(site.executed))] :
      ["Samples", "96px", (site) => bar("td", site.executed / most, count(site.executed))],
    areBranches && ["Taken", "88px", ({ taken, executed }) => bar("td", taken / executed, percent(taken / executed))],
    ["Line", "22%", (site) => sourceCell(texts[site.file], site.line)],
    ["Source", "", (site) => codeCell(texts[site.quote] || inlined(site), `${texts[site.quote]}\n${inlined(site)}`.trim())],
  ].filter(Boolean), sites);
}

function choose(f) {
  list.chosen = f;
  const sites = sitesOf(f), areBranches = functions.some((g) => g[BINARY] === f[BINARY] && g[BRANCHES]);
  byId("detail-name").textContent = f[NAME];
  byId("detail-facts").textContent = [
    binaryNames[f[BINARY]] + (f[SIZE] ? ` at ${hex(f[ADDRESS])}` : ""),
    `${count(f[SAMPLES])} samples`,
    areBranches && `${count(f[BRANCHES])} taken branches`,
  ].filter(Boolean).join(" · ");
  const why = f[SIZE] ? "No conditional branch ran here." : "This code has no symbols, or its file is not here.";
  byId("sites").replaceChildren(sites.length ? siteTable(sites, areBranches) : why);
  drawRows();
}

function moveChoice(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key], scroller = byId("scroller");
  const next = list.shown.indexOf(list.chosen) + step, top = next * ROW_HEIGHT;
  if (!list.shown[next]) return;
  event.preventDefault();
  scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW_HEIGHT - scroller.clientHeight));
  choose(list.shown[next]);
}

function showTable(heading, columns, rows) {
  if (rows.length)
    document.querySelector("main").append(element("section", {}, element("h2", {}, heading), table(columns, rows)));
}

function showTables() {
  const counted = (heading, key) => [heading, "100px", (row) => numberCell(count(row[key]))];
  const named = (heading, key, width = "") => [heading, width, (row) => codeCell(row[key])];
  const source = ["Line", "18%", (row) => sourceCell(row.file, row.line)];
  const accesses = [counted("Accesses", "count"), counted("Stores", "stores"),
    ["Latency", "80px", (row) => numberCell(row.mean_latency?.toFixed(0) ?? "")],
    ["Region", "80px", (row) => textCell(row.region)]];
  showTable("Hottest branches", [counted("Count", "count"),
    ["Taken", "88px", ({ taken_share: share }) => share === null ? numberCell("") : bar("td", share, percent(share))],
    ["Mispredicts", "100px", (row) => numberCell(row.mispredicts ? count(row.mispredicts) : "")],
    ["Kind", "100px", (row) => textCell(row.kind)],
    named("Source", "place"), named("Target", "target"), source], findings.branches);
  showTable("Hottest loads and stores", [...accesses, named("Instruction", "place"), source], findings.loads);
  showTable("Memory regions", [...accesses, ["", "", () => textCell("")]], findings.data_regions);
  showTable("Data objects", [...accesses, named("Name", "name"),
    ["Binary", "18%", (row) => textCell(lastPart(row.binary), row.binary)]], findings.data_objects);
  showTable("Binaries", [counted("Samples", "samples"),
    ["Share", "88px", ({ samples }) => bar("td", sampleShare(samples), percent(sampleShare(samples)))],
    ["Path", "", (row) => textCell(row.path + (row.found ? "" : " (not here)"))],
    named("Build id", "build_id", "30%")], findings.binaries);
  showTable("Counters", [["Value", "160px", ([, value]) => numberCell(count(value))], named("Name", 0)],
    Object.entries(findings.counters).sort(([a], [b]) => (a > b) - (a < b)));
}

showVerdict();
byId("legend").firstElementChild.style.background = `linear-gradient(to right, ${HEAT.map((c) => `rgb(${c})`)})`;
maps.forEach(showMap);
byId("maps").hidden = !maps.length;
byId("code").hidden = !functions.length;
byId("search").oninput = filter;
byId("scroller").onscroll = drawRows;
byId("scroller").onkeydown = moveChoice;
drawColumns();
filter();
if (functions.length) choose(functions[0]);
showTables();
