// @ts-check
// The console works without this script, but for the parts of a page that load by themselves.
// All markup that it puts in a page has come from the console's own templates.

const refreshMillis = 3000;

/** @param {number} millis */
const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

/**
 * @param {string} url
 * @param {RequestInit} [init]
 */
async function fetchPage(url, init) {
  const response = await fetch(url, init);
  if (response.redirected) {
    location.reload(); // the session has ended
  }
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/**
 * @param {Element} box
 * @param {string} text
 * @param {string} kind
 */
function say(box, text, kind) {
  const line = document.createElement("p");
  line.className = `${kind} pad`;
  line.textContent = text;
  box.replaceChildren(line);
}

/**
 * Fills a part of the page, and again for as long as the answer says that it is not the last.
 * @param {HTMLElement} box
 */
async function load(box) {
  box.setAttribute("aria-busy", "true");
  try {
    do {
      const part = await fetchPage(box.dataset.load ?? "", { headers: { "Shingle-Part": "1" } });
      box.replaceChildren(...part.body.childNodes);
    } while (box.querySelector("[data-again]") && (await pause(1000), true));
    box.querySelectorAll("[data-load]").forEach((inner) => inner instanceof HTMLElement && load(inner));
  } catch {
    say(box, "This part could not be loaded, as the server does not answer. Reload the page to try again.", "fault");
  }
  box.removeAttribute("aria-busy");
}

/** Keeps a domain's standing up to date until it has settled. */
async function refresh() {
  for (let url; (url = document.getElementById("standing")?.dataset.refresh); ) {
    await pause(refreshMillis);
    const page = document.hidden ? undefined : await fetchPage(url).catch(() => undefined);
    for (const id of ["title", "standing"]) {
      const [old, next] = [document.getElementById(id), page?.getElementById(id)];
      const focused = old?.contains(document.activeElement) ? document.activeElement?.id : undefined;
      // Whoever has selected text, or is on a link that could not be found again, is not disturbed.
      if (old && next && !old.isEqualNode(next) && focused !== "" && getSelection()?.isCollapsed) {
        old.replaceWith(next);
        document.getElementById(focused ?? "")?.focus();
      }
    }
  }
}

/** @param {HTMLTextAreaElement} area */
function numberLines(area) {
  const gutter = area.previousElementSibling;
  if (!gutter) {
    return;
  }
  const update = () => {
    gutter.textContent = area.value.split("\n").map((_, i) => i + 1).join("\n") + "\n\n";
    gutter.scrollTop = area.scrollTop;
  };
  area.addEventListener("input", update);
  area.addEventListener("scroll", () => (gutter.scrollTop = area.scrollTop));
  update();
}

/** @param {number} line */
function goToLine(line) {
  const area = document.querySelector(".editor textarea");
  if (area instanceof HTMLTextAreaElement) {
    const lines = area.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
    area.focus();
    area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    area.scrollTop = (area.scrollHeight * (line - 4)) / lines.length;
  }
}

/** @param {HTMLElement} button */
async function copy(button) {
  const label = button.textContent;
  try {
    await navigator.clipboard.writeText(button.dataset.copy ?? "");
    button.textContent = "Copied";
  } catch {
    button.textContent = "Select it to copy"; // browsers give the clipboard only to HTTPS and loopback
  }
  await pause(1500);
  button.textContent = label;
}

/**
 * Sends a form without leaving the page, so that the file that was chosen stays chosen.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 * @param {HTMLElement} box
 */
async function sendInPlace(form, submitter, box) {
  const body = new FormData(form, submitter);
  say(box, "Working…", "loading");
  try {
    const page = await fetchPage(location.href, { method: "POST", body });
    box.replaceChildren(...((page.getElementById(box.id) ?? page.getElementById("main"))?.childNodes ?? []));
    box.scrollIntoView({ block: "nearest" });
  } catch {
    say(box, "The server does not answer, or the file has changed since you chose it. It is safe to try again.", "fault");
  }
}

document.addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target.closest("[data-copy], [data-line]") : null;
  if (target instanceof HTMLElement && target.dataset.line) {
    event.preventDefault();
    goToLine(Number(target.dataset.line));
  } else if (target instanceof HTMLElement) {
    copy(target);
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  const box = form instanceof HTMLFormElement && document.getElementById(form.dataset.answer ?? "");
  if (box) {
    event.preventDefault();
    sendInPlace(form, event.submitter, box);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target instanceof Element && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
});

for (const element of document.querySelectorAll("[data-load], [data-focus], [data-press], .editor textarea, .tabs [aria-current]")) {
  if (element instanceof HTMLTextAreaElement) {
    numberLines(element);
  } else if (element instanceof HTMLAnchorElement) {
    element.parentElement?.scrollTo({ left: element.offsetLeft - 80 });
  } else if (element instanceof HTMLButtonElement) {
    element.click();
  } else if (element instanceof HTMLElement) {
    element.dataset.load ? load(element) : element.focus();
  }
}
refresh();
