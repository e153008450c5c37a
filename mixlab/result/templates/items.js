// The list of items. Rows are drawn twenty at a time, and their text is set as text, never as markup.
(async () => {
  const PAGE = 20;
  const SEARCHED = ["id", "question", "reply", "reading", "reference"];
  const [holder, search, system, show, count, list, more] =
    ["item-data", "search", "system", "show", "count", "list", "more"].map((id) => document.getElementById(id));

  async function unpack() {
    if (holder.dataset.encoding === "json") return JSON.parse(holder.textContent);
    const packed = atob(holder.textContent);
    const bytes = new Uint8Array(packed.length).map((_, place) => packed.charCodeAt(place));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  count.textContent = "Loading.";
  const { columns, scores, lowerIsBetter } = await unpack();
  const textOf = (name, row) => columns[name].texts[columns[name].codes[row]];
  const hasReadings = columns.reading.texts.length > 0;
  let matches = [];

  function rowsWith(word, rows) {
    const searched = SEARCHED.map((name) => {
      const column = columns[name];
      column.lowerCase ??= column.texts.map((text) => text.toLowerCase());
      return { codes: column.codes, hits: column.lowerCase.map((text) => text.includes(word)) };
    });
    return rows.filter((row) => searched.some(({ codes, hits }) => hits[codes[row]]));
  }

  function filter() {
    matches = [...scores.keys()];
    if (system.value) matches = matches.filter((row) => textOf("system", row) === system.value);
    if (show.value === "unread") {
      matches = matches.filter((row) => textOf("ending", row) || (hasReadings && !textOf("reading", row)));
    }
    for (const word of search.value.toLowerCase().split(/\s+/).filter(Boolean)) matches = rowsWith(word, matches);
    if (show.value === "worst" || show.value === "best") {
      const sign = (show.value === "worst") === lowerIsBetter ? -1 : 1;
      matches.sort((a, b) => (scores[a] === null) - (scores[b] === null) || sign * (scores[a] - scores[b]));
    }
    list.replaceChildren();
    showMore();
  }

  function element(tag, className, ...children) {
    const node = Object.assign(document.createElement(tag), { className });
    node.append(...children);
    return node;
  }

  function part(name, heading, text) {
    const body = element("p", text ? "" : "absent", text || "none");
    return element("div", name, element("h4", "", heading), body);
  }

  function item(row, rowAbove) {
    const score = scores[row] === null ? "no score" : `score ${scores[row]}`;
    const title = [textOf("id", row), textOf("system", row), score, textOf("ending", row)];
    const parts = [element("h3", "", title.filter(Boolean).join(" · "))];
    const isRepeat = ["id", "question"].every((name) => textOf(name, row) === textOf(name, rowAbove));
    if (textOf("question", row) && !isRepeat) parts.push(part("question", "question", textOf("question", row)));
    parts.push(part("reply", "raw reply", textOf("reply", row)));
    if (hasReadings && textOf("reading", row) !== textOf("reply", row)) parts.push(part("reading", "read as", textOf("reading", row)));
    return element("article", "", ...parts, part("key", "key", textOf("reference", row)));
  }

  function showMore() {
    const shown = list.childElementCount;
    list.append(...matches.slice(shown, shown + PAGE).map((row, place) => item(row, matches[shown + place - 1])));
    more.hidden = list.childElementCount === matches.length;
    count.textContent = `${matches.length.toLocaleString("en")} of ${scores.length.toLocaleString("en")} replies.`;
  }

  for (const control of [search, system, show]) control.addEventListener("input", filter);
  more.addEventListener("click", showMore);
  filter();
})();
