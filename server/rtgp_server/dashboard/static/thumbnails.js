// Thumbnails of a pool's pictures, and players for its sounds and clips.

import { fetchJson, sendRequest } from "./api.js";
import { createDiv, createElement } from "./dom.js";

/** @typedef {{index: number, item: string, media_type: string}} MediaEntry */
/** @typedef {ReturnType<typeof createThumbnails>} Thumbnails */

/** @param {string} experimentId */
export function createThumbnails(experimentId) {
  /** @type {Map<string, MediaEntry> | undefined} */
  let entryByItem;
  /** @type {Map<string, HTMLElement>} Reused when a table is refreshed, so that playback continues. */
  const cellByItem = new Map();
  /** @type {Map<number, Promise<string>>} */
  const urlByIndex = new Map();

  /** @param {MediaEntry} entry */
  async function fetchUrl({ index, media_type }) {
    const path = `experiments/${experimentId}/media/${index}${media_type.startsWith("image/") ? "/thumbnail" : ""}`;
    try {
      return URL.createObjectURL(await (await sendRequest(path, {})).blob());
    } catch (error) {
      urlByIndex.delete(index);
      throw error;
    }
  }

  /** @param {MediaEntry} entry */
  function createMediaElement(entry) {
    const element = entry.media_type.startsWith("image/")
      ? createElement("img", { alt: "" })
      : createElement(entry.media_type.startsWith("audio/") ? "audio" : "video", { controls: true });
    // A pool can have thousands of items, so a file is fetched only when its row is in view, and only once.
    const observer = new IntersectionObserver(async (changes) => {
      if (!changes.some((change) => change.isIntersecting)) return;
      const url = urlByIndex.get(entry.index) ?? fetchUrl(entry);
      urlByIndex.set(entry.index, url);
      element.src = await url;
      observer.disconnect();
    });
    observer.observe(element);
    return element;
  }

  return {
    async loadEntries() {
      if (entryByItem) return;
      /** @type {{media: MediaEntry[]}} */
      const { media } = await fetchJson(`experiments/${experimentId}/presentation`);
      entryByItem = new Map(media.map((entry) => [entry.item, entry]));
    },
    hasMedia: () => Boolean(entryByItem?.size),
    /** The item's name, beside its thumbnail if it has a file. @param {string} item */
    renderCell(item) {
      const entry = entryByItem?.get(item);
      if (entry && !cellByItem.has(item)) cellByItem.set(item, createDiv("thumbnail", createMediaElement(entry), item));
      return cellByItem.get(item) ?? item;
    },
    /** A new element for the item's thumbnail, if it is a picture. @param {string} item */
    renderPicture(item) {
      const entry = entryByItem?.get(item);
      return entry?.media_type.startsWith("image/") && createMediaElement(entry);
    },
  };
}
