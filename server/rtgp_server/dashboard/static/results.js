// The results of a session or a study: a headline, facts, figures and tables.

import { createDiv, createElement, createFactList, createMutedText, createRow, createTable } from "./dom.js";

/**
 * @typedef {object} Results
 * @property {string} headline
 * @property {Record<string, string>} facts
 * @property {string} [methods]
 * @property {{title: string, caption: string, wide: boolean, url: string}[]} pictures
 * @property {{title: string, header: string[], rows: string[][]}[]} tables
 */

/**
 * @param {import("./thumbnails.js").Thumbnails} thumbnails
 * @param {string[]} [openTitles] the tables that are expanded at first
 */
export function createResultsView(thumbnails, openTitles = []) {
  const [estimate, pictures, tables] = [
    createDiv("card", createMutedText("Fitting and drawing…")),
    createDiv("pictures"),
    createDiv(""),
  ];

  const methods = createDiv("");
  const methodsCard = createElement("details", { className: "card" }, createElement("summary", {}, "Methods"), methods);

  /** @param {Results} results */
  async function showResults(results) {
    const images = results.pictures.map(({ url, title }) => createElement("img", { src: url, alt: title }));
    await thumbnails.loadEntries();
    await Promise.all(images.map((image) => image.decode())); // avoids a layout shift at each refresh
    estimate.replaceChildren(
      createElement("p", { className: "headline" }, results.headline),
      createFactList(Object.entries(results.facts)),
    );
    pictures.replaceChildren(
      ...results.pictures.map(({ wide, caption }, index) =>
        createElement(
          "figure",
          { className: wide ? "card wide" : "card" },
          images[index],
          createElement("figcaption", {}, caption),
        ),
      ),
    );
    methodsCard.hidden = !results.methods;
    methods.replaceChildren(
      ...(results.methods ?? "").split("\n").map((paragraph) => createElement("p", {}, paragraph)),
    );
    const wasOpen = [...tables.querySelectorAll("details")].map((details) => details.open);
    tables.replaceChildren(
      ...results.tables.map(({ title, header, rows }, index) =>
        createElement(
          "details",
          {
            className: "card",
            open: wasOpen[index] ?? (openTitles.includes(title) || (title === "Ranking" && thumbnails.hasMedia())),
          },
          createElement("summary", {}, title),
          createDiv(
            "scroll",
            createTable(
              header,
              createElement(
                "tbody",
                {},
                ...rows.map(([first, ...cells]) =>
                  createRow([title === "Ranking" ? thumbnails.renderCell(first) : first, ...cells]),
                ),
              ),
            ),
          ),
        ),
      ),
    );
  }

  return { nodes: [estimate, pictures, tables, methodsCard], showResults };
}
