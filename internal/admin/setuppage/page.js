"use strict";
const main = () => /** @type {HTMLElement} */ (document.querySelector("main"));
const heading = () => /** @type {HTMLElement} */ (document.getElementById("heading"));
/** @type {(id: string, text: string) => void} */
const setText = (id, text) => document.getElementById(id)?.replaceChildren(text);
/** @type {(text: string) => void} */
const announce = text => setText("announcer", text);
const opened = Date.now();
let shown = main().outerHTML;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;
let latest = 0;

// The policy lets only the link's own origins be the parent.
function tellParent() {
  if (parent !== window) {
    parent.postMessage({type: "domain-setup", state: main().dataset.state, height: Math.ceil(document.body.getBoundingClientRect().height)}, "*");
  }
}

/**
 * show replaces the page's content if there is news, and keeps the visitor's place in it.
 * @param {Element} next
 */
function show(next) {
  if (next.outerHTML === shown) return false;
  shown = next.outerHTML;
  const focused = main().contains(document.activeElement) && document.activeElement?.id;
  for (const open of document.querySelectorAll("details[open]")) next.querySelector("#" + open.id)?.setAttribute("open", "");
  main().replaceWith(next);
  if (focused) (document.getElementById(focused) ?? heading()).focus({preventScroll: true});
  document.title = heading().textContent ?? "";
  announce([...next.querySelectorAll("h1, #lead, .note.warn")].map(part => part.textContent).join(" "));
  tellParent();
  return true;
}

/** @param {"GET" | "POST"} method */
async function refresh(method) {
  clearTimeout(timer);
  const turn = ++latest;
  let next, response;
  try {
    response = await fetch("?part", {method});
    const parsed = document.createElement("template");
    parsed.innerHTML = await response.text();
    next = parsed.content.querySelector("main[data-state]");
  } catch {
    // The visitor may be offline for a moment.
  }
  if (turn !== latest) return;

  // Records that are on the page stay there through a passing fault.
  let pulse = "We cannot check just now, and will try again.";
  if (next && (response?.ok || !next.hasAttribute("data-waits"))) {
    pulse = show(next) || method === "GET" ? "This page updates by itself." : "Checked just now, and nothing has changed yet.";
    if (method === "POST" && pulse.startsWith("Checked")) announce(pulse);
  }
  setText("pulse", pulse);
  setText("check", "Check now");
  document.getElementById("check")?.removeAttribute("aria-disabled");
  schedule();
}

function schedule() {
  clearTimeout(timer);
  if (main().hasAttribute("data-waits") && !document.hidden) {
    timer = setTimeout(refresh, Date.now() - opened < 15 * 60_000 ? 3000 : 30_000, "GET");
  }
}

/** @param {Element} button */
async function copy(button) {
  const value = button.previousElementSibling;
  const label = button.firstElementChild;
  if (!value || !label) return;
  try {
    await navigator.clipboard.writeText(value.textContent ?? "");
    label.textContent = "Copied";
  } catch {
    // A frame needs leave to use the clipboard. The older command needs only a click.
    getSelection()?.selectAllChildren(value);
    label.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  announce(label.textContent + " " + value.textContent);
  button.classList.add("copied");
  setTimeout(() => { label.textContent = "Copy"; button.classList.remove("copied"); }, 2000);
}

document.addEventListener("click", event => {
  const button = event.target instanceof Element && event.target.closest(".copy");
  if (button) copy(button);
});

document.addEventListener("submit", event => {
  event.preventDefault();
  const button = document.getElementById("check");
  if (!button || button.hasAttribute("aria-disabled")) return;
  button.setAttribute("aria-disabled", "true");
  button.textContent = "Checking…";
  refresh("POST");
});

// The visitor comes back from the provider's tab, having saved a record.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && main().hasAttribute("data-waits")) refresh("GET");
});

const logo = /** @type {HTMLImageElement | null} */ (document.querySelector("header img"));
logo?.decode().catch(() => logo.remove());
new ResizeObserver(tellParent).observe(document.body);
schedule();
