// Fetches the page again whenever it may have changed, and puts in the parts that differ.

/** After a request has failed, in milliseconds. */
const RETRY = 2000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const offline = /** @type {HTMLElement} */ (document.querySelector("#offline"));
/** @type {HTMLInputElement | null} */
const search = document.querySelector("input[data-live]");
/** Ends the request or the rest that is under way. */
let interruption = new AbortController();

/**
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
function rest(milliseconds, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, milliseconds);
    signal.addEventListener("abort", () => resolve());
  });
}

/**
 * A part in which the reader has selected text stays as it is.
 * @param {HTMLElement} next
 * @returns {void}
 */
function show(next) {
  const selection = getSelection();
  const selected = selection && !selection.isCollapsed ? selection.anchorNode : null;
  const ids = new Set(Array.from(next.children, (part) => part.id));
  Array.from(main.children).filter((part) => !ids.has(part.id)).forEach((part) => part.remove());
  Array.from(next.children).forEach((part, place) => {
    const old = main.children.item(place);
    if (!old || old.id !== part.id) {
      main.insertBefore(part, old);
    } else if (!old.isEqualNode(part) && !old.contains(selected)) {
      const table = old.querySelector(".scroll");
      const left = table ? table.scrollLeft : 0;
      old.replaceWith(part);
      part.querySelectorAll(".scroll").forEach((box) => left > 0 && box.scrollTo(left, 0));
    }
  });
  Object.assign(main.dataset, next.dataset);
}

/**
 * With `after`, the server answers once it has something newer.
 * @param {string | undefined} after
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function refresh(after, signal) {
  const address = new URL(location.href);
  if (after) address.searchParams.set("after", after);
  const text = await (await fetch(address.href, { signal })).text();
  const next = new DOMParser().parseFromString(text, "text/html").querySelector("main");
  if (!next) throw new Error(text);
  show(next);
}

/**
 * One request. It gives the time to rest after it.
 * @returns {Promise<number>}
 */
function ask() {
  const isUrgent = interruption.signal.aborted || !offline.hidden;
  interruption = new AbortController();
  const { signal } = interruption;
  const answer = refresh(isUrgent ? undefined : main.dataset.number, signal).then(() => true, () => false);
  return answer.then((hasAnswered) => {
    if (signal.aborted) return 0;
    offline.hidden = hasAnswered;
    return hasAnswered ? Number(main.dataset.rest) : RETRY;
  });
}

/** @returns {Promise<void>} */
async function follow() {
  for (let pause = Number(main.dataset.rest); ; pause = document.hidden ? RETRY : await ask()) {
    await rest(pause, interruption.signal);
  }
}

if (search) {
  search.addEventListener("input", () => {
    const address = new URL(location.href);
    address.searchParams.set("q", search.value);
    history.replaceState(null, "", address.href);
    interruption.abort();
  });
}
follow();
