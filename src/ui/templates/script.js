// Every page works without this script. It shows the progress of uploads and validations, and keeps the Try page's file and text.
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
function showUploadProgress(form) {
  const bar = /** @type {HTMLProgressElement} */ (form.querySelector("progress"));
  const label = /** @type {HTMLElement} */ (bar.parentElement);
  const stage = /** @type {HTMLElement} */ (label.firstElementChild);
  const alert = /** @type {HTMLElement} */ (form.querySelector("[role=alert]"));

  /** @type {(message: string) => void} */
  function fail(message) {
    label.hidden = true;
    alert.hidden = false;
    alert.textContent = message;
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!label.hidden) return;
    label.hidden = false;
    alert.hidden = true;
    // Unlike fetch, XMLHttpRequest reports how much it has sent.
    const request = new XMLHttpRequest();
    request.upload.addEventListener("progress", ({ loaded, total }) => {
      bar.value = loaded / total;
      stage.textContent = loaded < total ? `Sending: ${Math.floor(bar.value * 100)}%` : "Sent. Waiting for the result";
    });
    request.addEventListener("error", () => fail("The upload broke off. Choose the file and send it again."));
    request.addEventListener("load", () => {
      if (request.status === 200) location.assign(request.responseURL);
      else if (request.status === 401) fail("Your session has ended. Reload the page to sign in again.");
      else fail(request.response?.detail ?? `The server answered with status ${request.status}.`);
    });
    request.open("POST", form.action);
    request.responseType = "json";
    request.send(new FormData(form));
  });
  // Going back may show the page as it was left.
  window.addEventListener("pageshow", () => (label.hidden = true));
}

/** @type {(form: HTMLFormElement) => void} */
function enhanceTrial(form) {
  const text = /** @type {HTMLTextAreaElement} */ (form.elements.namedItem("contract"));
  const file = /** @type {HTMLInputElement} */ (form.elements.namedItem("file"));
  // The text is kept for this tab, so that it survives a reload, a visit to another page and signing in again.
  const storageKey = `try${location.search}`;
  const keepText = () => sessionStorage.setItem(storageKey, text.value);
  let latest = 0;
  let pause = 0;

  /** @type {(message: string) => HTMLElement} */
  const paragraph = (message) => Object.assign(document.createElement("div"), { innerText: message });

  /** @type {(route: string) => Promise<void>} */
  async function send(route) {
    clearTimeout(pause);
    const turn = ++latest;
    const body = new FormData(form);
    const action = new URL(route, location.href).pathname.split("/").pop();
    if (action === "lint" || action === "register") body.set("file", new Blob(), "");
    form.ariaBusy = "true";
    const page = await fetchPage(route, { method: "POST", body }).catch(() => null);
    if (turn !== latest) return;
    form.ariaBusy = null;
    let messages = page?.getElementById("messages") ?? page?.getElementById("content");
    if (page?.querySelector("[name=key]")) messages = paragraph("Your session has ended. Reload the page to sign in again; your text is kept.");
    fill("messages", messages ?? paragraph("Nothing was sent. Is Sluice running? If the file has changed, choose it again."));
    if (action !== "lint") fill("preview", page?.getElementById("preview") ?? null);
    if (action === "draft") text.value = page?.querySelector("textarea")?.value ?? text.value;
    keepText();
  }

  /** Removes every result, also those on their way, since they are not about what the form holds now. */
  function forgetResults() {
    latest++;
    form.ariaBusy = null;
    fill("messages", null);
    fill("preview", null);
  }

  text.value = sessionStorage.getItem(storageKey) ?? text.value;
  // The form's own action has the path under which a proxy serves Sluice.
  const lintRoute = form.getAttribute("action") ?? "";
  const takeFile = () => {
    forgetResults();
    send(lintRoute.replace(/lint$/, text.value.trim() ? "preview" : "draft"));
  };
  file.addEventListener("change", takeFile);
  form.addEventListener("dragover", (event) => event.preventDefault());
  form.addEventListener("drop", (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    file.files = event.dataTransfer.files;
    takeFile();
  });
  form.addEventListener("input", ({ target }) => {
    if (target === file) return;
    forgetResults();
    keepText();
    clearTimeout(pause);
    if (text.value.trim()) pause = window.setTimeout(send, 600, lintRoute);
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
if (trial) enhanceTrial(trial);
document.querySelectorAll("form").forEach((form) => form.matches(".upload") && showUploadProgress(form));
document.forms.namedItem("sign-out")?.addEventListener("submit", () => sessionStorage.clear());
