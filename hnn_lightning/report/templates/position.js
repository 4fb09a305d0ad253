// The scroll position and the focus, which a browser cannot restore on a page that scripts build.

const POSITION_KEY = `position:${location.pathname}`;
const listControls = () => [...document.querySelectorAll(":is(header, form, main) :is(button, input, select, .scroll)")];
let lastFocused; // outside the job dialog

// Returns a function that restores the position from before a reload, or null on a first visit.
function loadPosition() {
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") return null;
  try {
    const [top, focusIndex] = JSON.parse(sessionStorage.getItem(POSITION_KEY));
    return () => {
      listControls()[focusIndex]?.focus();
      scrollTo(0, top);
    };
  } catch {
    return null; // nothing is stored, or the browser denies storage
  }
}

addEventListener("focusin", (event) => event.target.closest("dialog") || (lastFocused = event.target));
addEventListener("pagehide", () => {
  try {
    sessionStorage.setItem(POSITION_KEY, JSON.stringify([scrollY, listControls().indexOf(lastFocused)]));
  } catch {
    // The browser denies storage.
  }
});
