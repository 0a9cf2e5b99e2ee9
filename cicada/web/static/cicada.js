// Times in the viewer's zone, regions that keep themselves up to date, and the preview of ticks.
// The only markup that is put into a page is what the server rendered.
"use strict";

const day = { month: "short", day: "numeric" };
const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const formats = {
  clock: new Intl.DateTimeFormat([], clock),
  second: new Intl.DateTimeFormat([], { ...clock, second: "2-digit" }),
  day: new Intl.DateTimeFormat([], day),
  full: new Intl.DateTimeFormat([], { ...day, ...clock, second: "2-digit" }),
  dated: new Intl.DateTimeFormat([], { year: "numeric", ...day, ...clock, second: "2-digit" }),
};
const HALF_A_YEAR = 183 * 86400;

function spanInWords(seconds) {
  const [days, hours, minutes] = [86400, 3600, 60].map((unit) => Math.floor(seconds / unit));
  if (days) return days < 10 ? `${days}d ${hours % 24}h` : `${days}d`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  return minutes ? `${minutes}m` : `${Math.floor(seconds)}s`;
}

function showTimes() {
  for (const element of document.querySelectorAll("time")) {
    const instant = new Date(element.dateTime);
    const age = (Date.now() - instant) / 1000;
    const span = spanInWords(Math.abs(age));
    element.title ||= formats.dated.format(instant);
    const text = {
      relative: () => (age < 0 ? `in ${span}` : `${span} ago`),
      elapsed: () => span,
      clock: () => formats.clock.format(instant),
      second: () => formats.second.format(instant),
      day: () => formats.day.format(instant),
      full: () => (Math.abs(age) < HALF_A_YEAR ? formats.full.format(instant) : element.title),
    }[element.dataset.style]();
    if (element.textContent !== text) element.textContent = text;
  }
}

async function fetchText(address, options) {
  const response = await fetch(address, options);
  if (!response.ok || response.redirected) throw new Error(`${address}: ${response.status}`);
  return response.text();
}

// Whether replacing it would take something from under the viewer's hands.
function isInUse(region) {
  const selection = getSelection();
  return (
    region.querySelector(":popover-open, details[open], input:focus") ||
    (!selection.isCollapsed && region.contains(selection.anchorNode))
  );
}

function replaceContent(region, fresh) {
  const controls = () => [...region.querySelectorAll("a, button, summary, pre, .scrolls")];
  const focused = controls().includes(document.activeElement) && document.activeElement;
  const output = region.querySelector("#output");
  const isAtEnd = !output || output.scrollTop + output.clientHeight >= output.scrollHeight - 20;
  const position = output?.scrollTop;
  const scrolled = [...region.querySelectorAll(".scrolls")].map((each) => [each.id, each.scrollLeft, each.scrollTop]);
  region.replaceChildren(...fresh.childNodes);
  showTimes();
  for (const [id, left, top] of scrolled) document.getElementById(id)?.scrollTo(left, top);
  if (focused) {
    const key = (each) => each.id || each.href || each.getAttribute("popovertarget") || each.textContent;
    controls().find((each) => each.tabIndex >= 0 && key(each) === key(focused))?.focus({ preventScroll: true });
  }
  region.querySelector("#output")?.scrollTo(0, isAtEnd ? Number.MAX_SAFE_INTEGER : position);
}

async function keepFresh(region) {
  const rest = () => new Promise((resolve) => setTimeout(resolve, region.dataset.live * 1000));
  const source = region.dataset.source;
  let shown;
  if (!source) await rest();
  for (;;) {
    if ((!document.hidden || (source && !shown)) && !isInUse(region)) {
      try {
        const html = await fetchText(source ?? location.href);
        document.getElementById("stale").hidden = true;
        if (html !== shown && !isInUse(region)) {
          const fresh = new DOMParser().parseFromString(html, "text/html").getElementById(region.id);
          replaceContent(region, fresh);
          shown = html;
          if (!fresh.dataset.live) return;
          region.dataset.live = fresh.dataset.live;
        }
      } catch {
        document.getElementById("stale").hidden = false;
      }
    }
    await rest();
  }
}

function previewTicks(form) {
  let timer, latest;
  async function update() {
    const body = new URLSearchParams(new FormData(form));
    const mine = (latest = fetchText("/preview", { method: "POST", body }));
    const html = await mine.catch(() => "");
    if (mine !== latest) return;
    document.getElementById("preview").innerHTML = html;
    showTimes();
  }
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(update, 200);
  });
  update();
}

// A link carries its token after the #, which no server, proxy or log is sent.
function signInByLink(form) {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.token.value = token;
  form.submit();
}

const each = (selector, act) => document.querySelectorAll(selector).forEach((found) => act(found));

showTimes();
setInterval(showTimes, 1000);
each("#zone", (zone) => (zone.textContent = formats.clock.resolvedOptions().timeZone));
each("#output", (output) => output.scrollTo(0, output.scrollHeight));
each("#graph .own", (box) => {
  // A large graph opens with its own schedule in the middle.
  const [frame, own] = [box.closest(".scrolls"), box].map((each) => each.getBoundingClientRect());
  const offset = (edge, size) => own[edge] - frame[edge] - (frame[size] - own[size]) / 2;
  box.closest(".scrolls").scrollTo(offset("left", "width"), offset("top", "height"));
});
each("[data-live]", keepFresh);
each("#editor", previewTicks);
each("#sign-in", signInByLink);
each("[data-back]", (button) => button.addEventListener("click", () => history.back()));
addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (search && event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
