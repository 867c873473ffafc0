// Filters the list of errors. Only one page of rows is in the DOM, and user text is inserted as text nodes.
{
  const PAGE_SIZE = 50;
  const getElement = (name) => document.getElementById(`error-${name}`);
  const getNames = (intents) => intents.map(([name]) => name);
  const subtractNames = (first, second) => getNames(first).filter((name) => !getNames(second).includes(name));
  const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

  const rows = JSON.parse(getElement("data").textContent);
  for (const row of rows) {
    const { expected, predicted, baseline } = row;
    const missed = subtractNames(expected, predicted).length > 0;
    const extra = subtractNames(predicted, expected).length > 0;
    const fixed = !missed && !extra;
    const broken = baseline && !subtractNames(expected, baseline).length && !subtractNames(baseline, expected).length;
    row.types = { all: !fixed, missed, extra, rejected: missed && !predicted.length, accepted: extra && !expected.length, fixed, broken };
    row.names = getNames([...expected, ...predicted, ...(baseline ?? [])]);
    row.searchText = normalizeText([...row.context, row.text].join("\n"));
  }
  for (const name of [...new Set(rows.flatMap((row) => row.names))].sort()) getElement("intent").add(new Option(name, name));

  function createElement(tag, className, ...children) {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...children);
    return element;
  }

  function renderIntents(intents, correctIntents, errorClass, emptyText) {
    const badges = intents.flatMap(([name, score]) => {
      const className = `intent ${getNames(correctIntents).includes(name) ? "right" : errorClass}`;
      const details = score ? [" ", createElement("small", "", score)] : [];
      return [createElement("span", className, createElement("bdi", "", name), ...details), " "];
    });
    return createElement("td", "", ...(badges.length ? badges : [createElement("span", "muted", emptyText)]));
  }

  function renderRow({ text, context, expected, predicted, baseline }) {
    const turns = [...context.map((turn) => createElement("div", "text context", turn)), createElement("div", "text", text)];
    for (const turn of turns) turn.dir = "auto";
    return createElement(
      "tr",
      "",
      createElement("td", "", ...turns),
      renderIntents(expected, predicted, "missed", "out of scope"),
      renderIntents(predicted, expected, "wrong", "nothing"),
      ...(baseline ? [renderIntents(baseline, expected, "wrong", "nothing")] : []),
    );
  }

  let offset = 0;

  function renderPage(newOffset) {
    offset = newOffset;
    const [query, intent, type] = ["search", "intent", "type"].map((name) => getElement(name).value);
    const searchText = normalizeText(query.trim());
    const matches = rows.filter((row) => row.types[type] && (!intent || row.names.includes(intent)) && row.searchText.includes(searchText));
    const end = Math.min(offset + PAGE_SIZE, matches.length);
    const [first, last, total] = [offset + 1, end, matches.length].map((count) => count.toLocaleString("en"));
    getElement("rows").replaceChildren(...matches.slice(offset, end).map(renderRow));
    getElement("count").textContent = matches.length ? `${first}–${last} of ${total}` : "No matches";
    getElement("previous").disabled = offset === 0;
    getElement("next").disabled = end === matches.length;
  }

  getElement("filters").addEventListener("input", () => renderPage(0));
  getElement("previous").addEventListener("click", () => renderPage(offset - PAGE_SIZE));
  getElement("next").addEventListener("click", () => renderPage(offset + PAGE_SIZE));
  addEventListener("pageshow", () => renderPage(0)); // after the browser has restored the filters' values
}
