/** The commands that run the user's build or program: their progress, and what comes of them. */
import * as vscode from "vscode";
import { ExecuteCommandRequest, type LanguageClient, WorkDoneProgress } from "vscode-languageclient/node";
import { save } from "./chores";
import { plainText } from "./plainText";
import type { Previewer } from "./preview";
import type { Answer, Proposed } from "./protocol";
import { ReportPanel } from "./reportPanel";
import { runInTerminal } from "./terminal";

const APPLY = "kernlift.applyAcceleration";
const SHOW_REPORT = "kernlift.showReport";
const RUN = "kernlift.run";

/** Those that take a while, with the titles of their progress. */
const LONG: Record<string, string | undefined> = {
  "kernlift.learnBuild": "Learning the build",
  "kernlift.profile": "Profiling",
  "kernlift.accelerate": "Accelerating",
  "kernlift.verify": "Verifying",
  [RUN]: "Building and running",
};

export function isRun(command: string): boolean {
  return command in LONG || command === APPLY || command === SHOW_REPORT;
}

export class Runs implements vscode.Disposable {
  private readonly report = new ReportPanel();
  private count = 0;
  /** What the latest command was about, for one that comes while no file is active. */
  private uri: string | undefined;

  /** `changed` is called once loops may have other verdicts or shares. */
  constructor(
    private readonly previewer: Previewer,
    private readonly output: vscode.OutputChannel,
    private readonly changed: () => void,
  ) {}

  /** `given` comes from a lens or a key binding. A menu passes other things. */
  async run(client: LanguageClient, command: string, given: unknown): Promise<void> {
    const request = typeof given === "object" && !(given instanceof vscode.Uri) ? (given as { uri?: string } | null) : null;
    const active = vscode.window.activeTextEditor?.document.uri;
    this.uri = request?.uri ?? (active?.scheme === "file" ? active.toString() : this.uri);
    const settings = vscode.workspace.getConfiguration("", this.uri ? vscode.Uri.parse(this.uri) : null).get("kernlift");
    const params = { command, arguments: [{ ...request, uri: this.uri, settings }] };
    const title = LONG[command];
    if (!title) {
      await this.present(command, (await client.sendRequest(ExecuteCommandRequest.type, params)) as Answer | null);
      return;
    }
    await vscode.workspace.saveAll(false);
    const options = { location: vscode.ProgressLocation.Notification, title: `kernlift: ${title}`, cancellable: true };
    const answer = await vscode.window.withProgress(options, async (progress, cancellation) => {
      const workDoneToken = `run-${String(++this.count)}`;
      const listener = client.onProgress(WorkDoneProgress.type, workDoneToken, ({ message }) => {
        progress.report({ message: plainText(message ?? "") });
      });
      try {
        const asked = client.sendRequest(ExecuteCommandRequest.type, { ...params, workDoneToken }, cancellation);
        const found = (await asked) as Answer | null;
        if (found?.script) {
          await runInTerminal(found.script, cancellation);
        }
        return found;
      } catch (error) {
        if (cancellation.isCancellationRequested) {
          return null;
        }
        throw error;
      } finally {
        listener.dispose();
      }
    });
    this.changed();
    await this.present(command, answer);
  }

  dispose(): void {
    this.report.dispose();
  }

  private async present(command: string, answer: Answer | null): Promise<void> {
    if (!answer) {
      return;
    }
    const { message, isFailure, report, changes, files } = answer;
    await save(files);
    if (command === APPLY || command === "kernlift.accelerate") {
      await this.preview(changes);
    }
    const showsReport = command === SHOW_REPORT || command === "kernlift.accelerate";
    if (report && showsReport) {
      this.report.show(report);
    }
    if (command === "kernlift.profile" && !isFailure) {
      await vscode.commands.executeCommand("kernlift.loops.focus", { preserveFocus: true });
    }

    const buttons = new Map<string, () => unknown>();
    const running = (name: string) => () => vscode.commands.executeCommand(name, { uri: this.uri });
    if (changes.length > 0) {
      buttons.set("Apply", running(APPLY)).set("Discard", () => this.preview([]));
    } else if (report && !showsReport) {
      buttons.set("Show Report", running(SHOW_REPORT));
    } else if (isFailure) {
      buttons.set("Show Log", this.output.show.bind(this.output));
    } else if (command === APPLY) {
      buttons.set("Build and Run", running(RUN));
    }
    if (message) {
      const show = isFailure ? vscode.window.showWarningMessage : vscode.window.showInformationMessage;
      // Not awaited: the command would stay in progress until the notification is closed.
      void show(plainText(message), ...buttons.keys()).then((choice) => buttons.get(choice ?? "")?.());
    }
  }

  /** Shows the changes that are waiting to be applied, in place of any earlier ones. */
  private async preview(changes: Proposed[]): Promise<void> {
    await vscode.commands.executeCommand("setContext", "kernlift.hasAcceleration", changes.length > 0);
    await this.previewer.close();
    if (changes.length > 0) {
      await vscode.commands.executeCommand("workbench.action.focusFirstEditorGroup");
      await this.previewer.show(changes);
    }
  }
}
