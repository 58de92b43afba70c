/** Asks for a target and a name, and shows an extraction as a diff before it is applied. */
import * as vscode from "vscode";
import { plainText, reasonOf } from "./plainText";
import type { Ask, Order, Preview, Proposed, Target } from "./protocol";

export const PREVIEW_SCHEME = "kernlift-preview";
const TITLE = "kernlift preview";
const TARGETS: (vscode.QuickPickItem & { target: Target })[] = [
  { label: "CUDA", description: "for NVIDIA GPUs", target: "cuda" },
  { label: "OpenCL", description: "for GPUs of any maker", target: "opencl" },
];

export class Previewer implements vscode.TextDocumentContentProvider {
  private texts = new Map<string, string>();
  /** Goes into the URIs, since VS Code keeps the text that it once read from one. */
  private round = 0;

  constructor(private readonly ask: Ask) {}

  provideTextDocumentContent(uri: vscode.Uri): string {
    return this.texts.get(uri.toString()) ?? "";
  }

  /** Opens one diff of all the files. */
  async show(files: Proposed[]): Promise<void> {
    this.texts.clear();
    const query = String(++this.round);
    const changes = files.map(({ uri, text, isNew }) => {
      const file = vscode.Uri.parse(uri);
      const proposed = file.with({ scheme: PREVIEW_SCHEME, query });
      this.texts.set(proposed.toString(), text);
      return [file, isNew ? undefined : file, proposed];
    });
    await vscode.commands.executeCommand("vscode.changes", TITLE, changes);
  }

  async close(): Promise<void> {
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
    await vscode.window.tabGroups.close(tabs.filter((tab) => tab.label.startsWith(TITLE)));
  }

  async run(asked: Order): Promise<void> {
    const picked = await vscode.window.showQuickPick(TARGETS, { title: "Extract to", ignoreFocusOut: true });
    if (!picked) {
      return;
    }
    const order = { ...asked, target: picked.target };
    try {
      order.name = await this.askName(order);
      if (order.name && (await this.confirm(await this.preview(order)))) {
        await vscode.commands.executeCommand("kernlift.extract", order);
      }
    } catch (error) {
      void vscode.window.showWarningMessage(plainText(reasonOf(error)));
    }
  }

  private preview(order: Order): Promise<Preview> {
    return this.ask("kernlift.preview", order);
  }

  private async askName(order: Order): Promise<string | undefined> {
    return vscode.window.showInputBox({
      title: order.each ? "Name of the first kernel; the others get a number" : "Name of the kernel",
      value: (await this.preview(order)).name,
      ignoreFocusOut: true,
      validateInput: (name) =>
        this.preview({ ...order, name }).then(
          (free) =>
            free.name === name
              ? undefined
              : { message: `The kernel will be ${free.name}.`, severity: vscode.InputBoxValidationSeverity.Info },
          (error: unknown) => plainText(reasonOf(error)),
        ),
    });
  }

  private async confirm({ name, files, refused }: Preview): Promise<boolean> {
    await this.show(files.map((file, index) => ({ ...file, isNew: index > 0 })));
    const apply = { label: "Apply", detail: refused.map((loop) => `Left on the CPU, ${loop}.`).join(" ") };
    const choice = await vscode.window.showQuickPick([apply, { label: "Cancel" }], {
      title: `Extract as "${name}"?`,
      ignoreFocusOut: true,
    });
    await this.close();
    return choice === apply;
  }
}
