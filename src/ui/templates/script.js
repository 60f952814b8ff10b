// Every page works without this script. It keeps the chosen file on the Try page, and polls a running validation.
"use strict";

/** @type {(url: string, options?: RequestInit) => Promise<Document>} */
async function fetchPage(url, options) {
  const answer = await fetch(url, { ...options, headers: { Accept: "text/html" } });
  return new DOMParser().parseFromString(await answer.text(), "text/html");
}

/** @type {(id: string, fresh: Element | null) => void} */
function fill(id, fresh) {
  document.getElementById(id)?.replaceChildren(...(fresh?.childNodes ?? []));
}

async function followProgress() {
  const page = await fetchPage(location.href).catch(() => null);
  const isLive = !page || page.querySelector("[data-live]");
  if (page) {
    page.querySelector("[data-live]")?.remove();
    fill("content", page.getElementById("content"));
    document.title = page.title;
  }
  if (isLive) setTimeout(followProgress, 1000);
}

/** @type {(form: HTMLFormElement) => void} */
function enhanceForm(form) {
  const text = /** @type {HTMLTextAreaElement} */ (form.elements.namedItem("contract"));
  const file = /** @type {HTMLInputElement} */ (form.elements.namedItem("file"));
  let latest = 0;
  let pause = 0;

  /** @type {(route: string) => Promise<void>} */
  async function send(route) {
    clearTimeout(pause);
    const turn = ++latest;
    const body = new FormData(form);
    if (/lint|register/.test(route)) body.set("file", new Blob(), "");
    form.ariaBusy = "true";
    const page = await fetchPage(route, { method: "POST", body }).catch(() => null);
    if (turn !== latest) return;
    form.ariaBusy = null;
    const unsent = Object.assign(document.createElement("p"), {
      textContent: "Nothing was sent. Is Sluice running? If the file has changed, choose it again.",
    });
    fill("messages", page ? (page.getElementById("messages") ?? page.getElementById("content")) : unsent);
    if (!route.endsWith("lint")) fill("preview", page?.getElementById("preview") ?? null);
    if (route.endsWith("draft")) text.value = page?.querySelector("textarea")?.value ?? text.value;
  }

  // The form's own action has the path under which a proxy serves Sluice.
  const lintRoute = form.getAttribute("action") ?? "";
  const takeFile = () => send(lintRoute.replace(/lint$/, text.value.trim() ? "preview" : "draft"));
  file.addEventListener("change", takeFile);
  form.addEventListener("dragover", (event) => event.preventDefault());
  form.addEventListener("drop", (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    file.files = event.dataTransfer.files;
    takeFile();
  });
  text.addEventListener("input", () => {
    clearTimeout(pause);
    pause = window.setTimeout(send, 600, lintRoute);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send(event.submitter?.getAttribute("formaction") ?? lintRoute);
  });
  form.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement && target.dataset.line)) return;
    const lines = text.value.split("\n");
    const line = Math.min(Number(target.dataset.line), lines.length);
    const end = lines.slice(0, line).join("\n").length;
    text.focus();
    text.setSelectionRange(end - (lines[line - 1]?.length ?? 0), end);
    text.scrollTop = (text.scrollHeight * (line - 3)) / lines.length;
  });
}

if (document.querySelector("[data-live]")) setTimeout(followProgress, 500);
const trial = document.forms.namedItem("trial");
if (trial) enhanceForm(trial);
