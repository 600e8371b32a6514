// Draws the report from the data that page.c wrote. Names reach the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const { title, findings, maps, tree, calls, functions, texts } = JSON.parse(byId("data").textContent);

// The fields of a function, and of each of its sites.
const [NAME, BINARY, ADDRESS, SIZE, SAMPLES, BRANCHES, SITES] = [0, 1, 2, 3, 4, 5, 6];
const SITE_FIELDS = ["offset", "executed", "taken", "line", "file", "quote", "inlined"];
const ROW_HEIGHT = 26;
const BAR_HEIGHT = 20;
const NARROWEST_BAR = 0.001;
const MAP_COLUMNS = 192;
const HEAT = [[253, 224, 139], [249, 152, 66], [221, 66, 50], [122, 12, 66]];

const count = new Intl.NumberFormat("en").format;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const hex = (number) => `0x${number.toString(16)}`;
const lastPart = (path) => path.slice(path.lastIndexOf("/") + 1);
const binaryNames = tree.binaries.map(lastPart);
const wordsOf = (input) => input.value.toLowerCase().split(" ").filter(Boolean);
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
const textCell = (text, tip = text) => element("td", { title: tip }, text);
const codeCell = (text, tip = text) => element("td", { className: "code", title: tip }, text);
const sourceCell = (file, line) => line ? textCell(`${lastPart(file)}:${line}`, `${file}:${line}`) : textCell("");

// A column is [heading, width, the cell for a row]. One that is empty in every row is left out.
function table(offered, rows) {
  const columns = offered.filter(([, , cell]) => rows.some((row) => cell(row).textContent));
  const body = rows.map((row) => element("tr", {}, ...columns.map(([, , cell]) => cell(row))));
  const headings = columns.map(([heading, width], i) => {
    const isNumber = body[0]?.children[i].classList.contains("number");
    const made = element("th", { className: isNumber ? "number" : "" }, heading);
    made.style.width = width;
    return made;
  });
  if (columns.every(([, width]) => width)) headings.push(element("th", {})); // It takes the rest.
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

// The call tree. A function that only makes calls has no counts, and so joins `functions` here.
const root = { name: "all", total: 0, own: 0, depth: 0, callees: [] };
const nodes = [root];
const relations = new Map();

function relationsOf(f) {
  if (!relations.has(f)) relations.set(f, { total: 0, callers: new Map(), callees: new Map() });
  return relations.get(f);
}

// A caller of undefined is in another binary.
function edgeBetween(caller, callee) {
  const { callers } = relationsOf(callee);
  if (!callers.has(caller)) {
    callers.set(caller, { time: 0, calls: 0 });
    relationsOf(caller).callees.set(callee, callers.get(caller));
  }
  return callers.get(caller);
}

function buildTree() {
  const byName = new Map(functions.map((f) => [`${f[BINARY]} ${f[NAME]}`, f]).reverse());
  const functionOf = (name, binary) => {
    const key = `${binary} ${name}`;
    if (!byName.has(key)) byName.set(key, functions[functions.push([name, binary, 0, 0, 0, 0]) - 1]);
    return byName.get(key);
  };
  for (const [callerNumber, frame, own, total] of tree.nodes) {
    const caller = nodes[callerNumber], [name, binary, isInlined] = tree.frames[frame];
    const f = isInlined ? caller.f : binary < 0 ? undefined : functionOf(name, binary);
    nodes.push({ name, binary, isInlined, f, own, total, caller, depth: caller.depth + 1, callees: [] });
    caller.callees.push(nodes.at(-1));
    if (caller === root) root.total += total;
  }
  for (const node of nodes) node.callees.sort((a, b) => (a.name > b.name) - (a.name < b.name));
  for (const [caller, callee, times] of calls) edgeBetween(functions[caller], functions[callee]).calls += times;
}

// Under recursion, only the outermost of equal calls counts, or the same time would count again.
function addTimes(node, open) {
  const entered = [];
  const enter = (sum, field) => {
    if (open.has(sum)) return;
    open.add(sum);
    entered.push(sum);
    sum[field] += node.total;
  };
  if (node.f && !node.isInlined) {
    enter(relationsOf(node.f), "total");
    if (node.caller.f) enter(edgeBetween(node.caller.f, node.f), "time");
  }
  for (const callee of node.callees) addTimes(callee, open);
  for (const sum of entered) open.delete(sum);
}

buildTree();
addTimes(root, new Set());
const hasStacks = nodes.some((node) => node.depth > 1 && !node.isInlined);
const timeShare = (time) => time / (root.total || 1);
const flame = { zoomed: root, matches: () => false };

function describeNode({ name, binary, isInlined, total, own }) {
  const where = binary >= 0 ? ` (${isInlined ? "inlined, " : ""}${binaryNames[binary]})` : "";
  return `${percent(timeShare(total))} of the time, ${percent(timeShare(own))} in itself: ${name}${where}`;
}

// The busiest binary is warm, and the others are cool. A name always has the same shade.
function hueOf({ name, binary }) {
  const shade = [...name.slice(0, 64)].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 41, 0);
  return (binary === 0 ? 8 : 190) + shade;
}

function flameBar(node, left, width, isAbove) {
  const made = element("div", {
    onclick: () => zoomTo(node),
    onmouseenter: () => { byId("flame-caption").textContent = describeNode(node); },
  }, width > 0.025 ? node.name : "");
  made.classList.toggle("above", isAbove || node === root);
  made.classList.toggle("inlined", Boolean(node.isInlined));
  made.classList.toggle("matching", flame.matches(node));
  made.classList.toggle("chosen", Boolean(node.f) && node.f === list.chosen && !node.isInlined);
  Object.assign(made.style, { left: `${100 * left}%`, width: `${100 * width}%`, top: `${node.depth * BAR_HEIGHT}px` });
  made.style.setProperty("--hue", hueOf(node));
  return made;
}

// Callers are above their callees. Only the bars that are wide enough to see exist.
function drawFlame() {
  const { zoomed } = flame, bars = document.createDocumentFragment();
  let deepest = 0;
  for (let node = zoomed.caller; node; node = node.caller) bars.prepend(flameBar(node, 0, 1, true));
  const draw = (node, left) => {
    if (node.total / zoomed.total < NARROWEST_BAR) return;
    bars.append(flameBar(node, left, node.total / zoomed.total, false));
    deepest = Math.max(deepest, node.depth);
    for (const callee of node.callees) {
      draw(callee, left);
      left += callee.total / zoomed.total;
    }
  };
  draw(zoomed, 0);
  byId("bars").replaceChildren(bars);
  byId("bars").style.height = `${(deepest + 1) * BAR_HEIGHT}px`;
  byId("flame-reset").disabled = zoomed === root;
  showFlameHint();
}

function showFlameHint() {
  byId("flame-caption").textContent = flame.zoomed !== root ? describeNode(flame.zoomed) : hasStacks ?
    "A bar's width is its share of CPU time, and pale bars are inlined. Click a bar to zoom in." :
    "This recording has no call stacks, so each function stands alone.";
}

function zoomTo(node) {
  flame.zoomed = node;
  if (node.f) choose(node.f);
  else drawFlame();
}

function searchFlame() {
  const words = wordsOf(byId("flame-search"));
  flame.matches = (node) => node !== root && words.length > 0 && words.every((word) => node.name.toLowerCase().includes(word));
  const matched = (node) => flame.matches(node) ? node.total : node.callees.reduce((sum, callee) => sum + matched(callee), 0);
  byId("flame-matches").textContent = words.length ? `${percent(timeShare(matched(root)))} of the time matches` : "";
  drawFlame();
}

// Samples are rounded to whole ones, so their share can be a little more than that of the time.
const totalShare = (f) => Math.max(timeShare(relations.get(f)?.total ?? 0), sampleShare(f[SAMPLES]));
const span = (className, text, tip = "") => element("span", { className, title: tip }, text);
const shareBar = (share, most, tip) => Object.assign(bar("span", share / (most || 1), percent(share)), { title: tip });

const COLUMNS = [
  { label: "Name", width: "minmax(0, 1fr)", key: (f) => f[NAME], cell: (f) => span("", f[NAME], f[NAME]) },
  { label: "Binary", width: "14%", key: (f) => binaryNames[f[BINARY]],
    cell: (f) => span("quiet", binaryNames[f[BINARY]], tree.binaries[f[BINARY]]) },
  { label: "Samples", width: "88px", isNumber: true, key: (f) => f[SAMPLES],
    cell: (f) => shareBar(sampleShare(f[SAMPLES]), sampleShare(functions[0][SAMPLES]), `${count(f[SAMPLES])} samples`) },
  { label: "With callees", width: "88px", isNumber: true, key: (f) => hasStacks && totalShare(f),
    cell: (f) => shareBar(totalShare(f), 1, "Time in it and in all that it calls") },
  { label: "Branches", width: "90px", isNumber: true, key: (f) => f[BRANCHES], cell: (f) => span("number", count(f[BRANCHES])) },
  { label: "Size", width: "66px", isNumber: true, key: (f) => f[SIZE], cell: (f) => span("number", f[SIZE] ? bytes(f[SIZE]) : "") },
].filter(({ key }) => functions.some(key));
const list = { column: COLUMNS[2], direction: -1, sorted: functions, shown: functions, chosen: null };

// Only the rows in sight exist, so the number of functions does not matter.
function drawRows() {
  const scroller = byId("scroller"), first = Math.floor(scroller.scrollTop / ROW_HEIGHT);
  const inSight = list.shown.slice(first, first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 1);
  byId("rows").replaceChildren(...inSight.map((f, i) => {
    const row = element("div",
      { className: "function", role: "option", ariaSelected: f === list.chosen, onclick: () => choose(f) },
      ...COLUMNS.map(({ cell }) => cell(f)));
    row.style.top = `${(first + i) * ROW_HEIGHT}px`;
    return row;
  }));
}

function filter() {
  const words = wordsOf(byId("search"));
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
    return element("button", { className: `${isSorted ? "sorted" : ""} ${column.isNumber ? "number" : ""}`, onclick: () => sortBy(column) },
      column.label + (isSorted ? (list.direction > 0 ? " ▴" : " ▾") : ""));
  }));
}

function sortBy(column) {
  const { key } = column, direction = column === list.column ? -list.direction : column.isNumber ? -1 : 1;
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

function showNeighbours(id, heading, edges) {
  const rows = [...edges].sort(([, a], [, b]) => b.time - a.time || b.calls - a.calls);
  const link = (f) => element("a", { href: "#detail", onclick: () => { choose(f); return false; } }, f[NAME]);
  byId(id).replaceChildren(...rows.length ? [table([
    [heading, "", ([f]) => codeCell(f ? link(f) : "another binary", f ? binaryNames[f[BINARY]] : "")],
    ["Time", "76px", ([, { time }]) => time ? bar("td", timeShare(time), percent(timeShare(time))) : numberCell("")],
    ["Calls", "92px", ([, edge]) => numberCell(edge.calls ? count(edge.calls) : "")],
  ], rows)] : []);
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
  showNeighbours("callers", "Callers", relationsOf(f).callers);
  showNeighbours("callees", "Callees", relationsOf(f).callees);
  const why = !f[SAMPLES] && !f[BRANCHES] ? "No sample fell in its own code." : f[SIZE] ? "No conditional branch ran here." : "This code has no symbols, or its file is not here.";
  byId("sites").replaceChildren(sites.length ? siteTable(sites, areBranches) : why);
  drawRows();
  drawFlame();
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
  showTable("Memory regions", accesses, findings.data_regions);
  showTable("Data objects", [...accesses, named("Name", "name"),
    ["Binary", "18%", (row) => textCell(lastPart(row.binary), row.binary)]], findings.data_objects);
  showTable("Services", [counted("Samples", "samples"), named("Service", "name", "25%"), named("Path", "path"),
    named("Build id", "build_id", "30%")],
  (findings.services ?? []).flatMap(({ name, builds }) => builds.map((build) => ({ ...build, name }))));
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
byId("code").style.setProperty("--columns", COLUMNS.map(({ width }) => width).join(" "));
byId("flame").hidden = !root.total;
byId("flame-search").oninput = searchFlame;
byId("flame-reset").onclick = () => zoomTo(root);
byId("bars").onmouseleave = showFlameHint;
byId("search").oninput = filter;
byId("scroller").onscroll = drawRows;
byId("scroller").onkeydown = moveChoice;
drawColumns();
filter();
if (functions.length) choose(functions[0]);
showTables();
