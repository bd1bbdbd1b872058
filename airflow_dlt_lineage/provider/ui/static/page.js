// Makes the page behave as part of Airflow's UI, which shows it in a frame of the same origin.
const FOLLOW_MS = 3000;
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
    time.textContent = `${clock.format(at)} ${zone.formatToParts(at).at(-1).value}`;
  }
}

async function followTask() {
  const main = document.querySelector("main[data-follows]");
  if (!main) return;
  try {
    const answer = document.hidden ? null : await fetch(main.dataset.follows);
    if (answer?.status === 401 || answer?.status === 403) return;
    const fresh = answer?.ok && new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
    if (fresh && fresh.dataset.version !== main.dataset.version) {
      main.replaceWith(fresh);
      showTimes();
    }
  } catch {
    // The server may be restarting.
  }
  setTimeout(followTask, FOLLOW_MS);
}

window.addEventListener("storage", showTimes);
document.addEventListener("DOMContentLoaded", () => {
  showTimes();
  setTimeout(followTask, FOLLOW_MS);
});
document.addEventListener("input", (event) => {
  const remedy = event.target.closest(".remedies > li");
  if (remedy) remedy.querySelector("[type=radio]").checked = true;
});
