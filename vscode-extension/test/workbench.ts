/** The VS Code window, driven by keyboard and mouse. */
import type { Browser, FrameLocator, Locator, Page } from "playwright-core";

/** How long anything may take before it counts as hung. Generous, for loaded machines. */
const PATIENCE_MS = 180_000;
/** How long one try of a repeatable step waits. */
const ATTEMPT = { timeout: 10_000 };

/** Repeats `step` until it stops throwing: the workbench drops input while it is starting up. */
export async function eventually(step: () => Promise<void> | void): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      await step();
      return;
    } catch (error) {
      if (Date.now() > deadline) {
        throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
  }
}

interface HeldTimers {
  ask(): void;
  takeOnClick(): void;
}

export class Workbench {
  private constructor(readonly page: Page) {}

  /** Opens a folder or a .code-workspace file in a window that can reach nothing but `origin`. */
  static async open(browser: Browser, origin: string, place: string): Promise<Workbench> {
    const context = await browser.newContext({
      viewport: { width: 1280, height: 680 },
      permissions: ["clipboard-read", "clipboard-write"],
      // A webview needs its service worker.
      serviceWorkers: "allow",
    });
    context.setDefaultTimeout(PATIENCE_MS);
    await context.route(
      (url) => url.origin !== origin,
      (route) => route.abort(),
    );
    const page = await context.newPage();
    await page.goto(`${origin}/?${place.endsWith(".code-workspace") ? "workspace" : "folder"}=${encodeURIComponent(place)}`);
    await page.locator(".explorer-folders-view").waitFor();
    return new Workbench(page);
  }

  /** Runs a command from the palette. */
  async run(title: string): Promise<void> {
    await this.pick(`>${title}`, title);
  }

  async open(file: string): Promise<void> {
    await this.pick(file, file);
    await this.activeTab(0, file).waitFor();
    // The tab is there before its editor has the text, and keys would go to the last file.
    await this.page.waitForFunction((name) => {
      const uri = document.activeElement?.closest(".monaco-editor")?.getAttribute("data-uri");
      return decodeURIComponent(uri ?? "").endsWith(`/${name}`);
    }, file);
  }

  /** Opens a file of the folder, alone, with the cursor at the end of `line`. */
  async edit(file: string, line: number): Promise<void> {
    await this.run("Notifications: Clear All Notifications");
    await this.run("View: Close All Editors");
    await this.open(file);
    await this.pick(`:${String(line)}`, `line ${String(line)}`);
    await this.page.keyboard.press("End");
  }

  /** Presses Ctrl+. until the menu lists `title`, and returns the menu. */
  async codeActions(title: string): Promise<Locator> {
    const menu = this.page.locator(".action-widget").first();
    await eventually(async () => {
      await this.page.keyboard.press("Escape");
      // Moving the cursor discards a list that was computed before the server was up.
      await this.page.keyboard.press("ArrowLeft");
      await this.page.keyboard.press("End");
      await this.page.keyboard.press("Control+.");
      await menu.getByText(title).waitFor(ATTEMPT);
    });
    return menu;
  }

  /** Presses `key` in the first group's editor. */
  async press(key: string): Promise<void> {
    await this.page.locator(".editor-group-container").first().locator(".monaco-editor .native-edit-context").first().focus();
    await this.page.keyboard.press(key);
  }

  /** Picks `title` in the open code action menu. */
  async choose(menu: Locator, title: string): Promise<void> {
    // An overlay blocks the menu until the pointer has moved.
    await menu.getByText(title).hover({ force: true });
    await menu.getByText(title).click();
  }

  /**
   * Runs a code action just as VS Code replaces its list. It asks for another 250 ms after the cursor
   * has moved, and takes that 500 ms later. Both timers are held, so that the pick always meets them.
   */
  async actAsListIsReplaced(title: string): Promise<void> {
    const timers = await this.page.evaluateHandle(`(() => {
      const [original, gates, open] = [window.setTimeout, {}, {}];
      for (const delay of [250, 500]) gates[delay] = new Promise((resolve) => (open[delay] = resolve));
      window.setTimeout = (work, delay, ...rest) =>
        original(gates[delay] ? () => gates[delay].then(() => work(...rest)) : work, delay, ...rest);
      return { ask: open[250], takeOnClick: () => window.addEventListener("click", () => {
        window.setTimeout = original;
        original(open[500]);
      }, { once: true, capture: true }) };
    })()`);
    const menu = await this.codeActions(title);
    await timers.evaluate((held) => {
      (held as HeldTimers).ask();
      (held as HeldTimers).takeOnClick();
    });
    await this.page.waitForTimeout(1500);
    await this.choose(menu, title);
  }

  /** Runs a code action at the cursor. */
  async act(title: string): Promise<void> {
    await this.choose(await this.codeActions(title), title);
  }

  lens(title: string): Locator {
    return this.page.locator(".codelens-decoration a", { hasText: title }).filter({ visible: true }).first();
  }

  /** The rows of the view of loops that have `text`. */
  row(text: string): Locator {
    return this.page.locator(".sidebar .customview-tree").getByRole("treeitem").filter({ hasText: text });
  }

  /** Shows the hover of the first word on the cursor's line, until it has `text`. */
  async hover(text: string): Promise<Locator> {
    const hover = this.page.locator(".monaco-hover", { hasText: text }).first();
    await eventually(async () => {
      for (const key of ["Escape", "End", "Home", "Control+k", "Control+i"]) {
        await this.page.keyboard.press(key);
      }
      await hover.waitFor(ATTEMPT);
    });
    return hover;
  }

  /** The quick pick or input box, while it shows `text`. */
  prompt(text: string): Locator {
    return this.page.locator(".quick-input-widget", { hasText: text });
  }

  /** Picks an item of the open quick pick. */
  async answer(label: string): Promise<void> {
    await this.prompt(label).locator(".monaco-list-row", { hasText: label }).first().click();
  }

  async fill(title: string, text: string): Promise<void> {
    await this.prompt(title).locator("input[type=text]").fill(text);
  }

  activeTab(group: number, file: string): Locator {
    return this.page.locator(".editor-group-container").nth(group).locator(".tab.active", { hasText: file });
  }

  /** Finds a notification in the notification centre, where it does not fade as a toast does. */
  async notification(text: string): Promise<Locator> {
    const centre = this.page.locator(".notifications-center.visible");
    const item = centre.locator(".notification-list-item", { hasText: text }).first();
    await eventually(async () => {
      if (!(await centre.isVisible())) {
        await this.page.locator("#status\\.notifications").click(ATTEMPT);
      }
      await item.waitFor(ATTEMPT);
    });
    return item;
  }

  /** The page in the report's webview. */
  report(): FrameLocator {
    return this.page.frameLocator("iframe.webview.ready").frameLocator("#active-frame");
  }

  /** The titles of the open tabs. */
  tabs(): Promise<string[]> {
    return this.page.locator(".tab .label-name").allInnerTexts();
  }

  clipboard(): Promise<string> {
    return this.page.evaluate(() => navigator.clipboard.readText());
  }

  private async pick(query: string, label: string): Promise<void> {
    const widget = this.page.locator(".quick-input-widget");
    await eventually(async () => {
      await this.page.keyboard.press("Escape");
      await this.page.keyboard.press("F1");
      await widget.locator("input[type=text]").fill(query, ATTEMPT);
      await widget.locator(".monaco-list-row", { hasText: label }).first().click(ATTEMPT);
    });
  }
}
