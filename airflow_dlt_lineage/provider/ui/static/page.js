// Makes the page behave as part of Airflow's UI, which shows it in a frame of the same origin.
const framed = window.parent !== window;

if (framed) {
  const outer = window.parent.document.documentElement;
  const followTheme = () => {
    document.documentElement.dataset.theme = outer.classList.contains("dark") ? "dark" : "light";
  };
  followTheme();
  new MutationObserver(followTheme).observe(outer, { attributeFilter: ["class"] });

  // A link to a task is a route of Airflow's UI. Followed here, it would open Airflow inside the frame.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-airflow]");
    if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
      event.preventDefault();
      window.parent.history.pushState(null, "", link.href);
      window.parent.dispatchEvent(new window.parent.PopStateEvent("popstate"));
    }
  });

  // Airflow stops asking after a task that has ended, so its own badge would stay red.
  if (location.hash === "#confirmed") {
    history.replaceState(null, "", location.pathname + location.search);
    window.parent.history.go(0);
  }
}

// Airflow's UI keeps the user's time zone here, and has the browser's until one is picked.
function showTimes() {
  let timeZone;
  try {
    timeZone = JSON.parse(localStorage.getItem("timezone")) ?? undefined;
    new Intl.DateTimeFormat("en", { timeZone });
  } catch {
    timeZone = undefined;
  }
  const clock = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" });
  const zone = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "short" });
  for (const time of document.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const exact = `${clock.format(at)} ${zone.formatToParts(at).at(-1).value}`;
    time.title = exact;
    time.textContent = "ago" in time.dataset ? ago(at) : exact;
  }
}

const relative = new Intl.RelativeTimeFormat("en");

function ago(at) {
  const minutes = Math.floor((Date.now() - at) / 60000);
  if (minutes < 1) return "just now";
  if (minutes < 120) return relative.format(-minutes, "minute");
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? relative.format(-hours, "hour") : relative.format(-Math.floor(hours / 24), "day");
}

function followLater() {
  const main = document.querySelector("main[data-follows]");
  if (main) setTimeout(() => follow(main), 1000 * main.dataset.every);
}

async function follow(main) {
  try {
    const answer = document.hidden ? null : await fetch(main.dataset.follows);
    // Someone who is signed out is told so, and not left looking at an old status.
    const isPage = answer?.ok || answer?.status === 401 || answer?.status === 403;
    const fresh = isPage && new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
    if (fresh && fresh.dataset.version !== main.dataset.version) main.replaceWith(fresh);
    if (answer) main.classList.toggle("offline", !fresh);
  } catch {
    main.classList.add("offline");
  }
  showTimes();
  followLater();
}

window.addEventListener("storage", showTimes);
document.addEventListener("DOMContentLoaded", () => {
  showTimes();
  followLater();
});
document.addEventListener("input", (event) => {
  const radio = event.target.closest(".remedies > li")?.querySelector("[type=radio]");
  if (radio) radio.checked = true;
});
