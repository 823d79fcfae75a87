"""A stretch of a drive's video as a looping picture for the README."""

from pathlib import Path

import av
import typer

FRAME_MS, WIDTH, MAX_BYTES = 67, 576, 2_000_000  # one and a half times real time


def animate(video: Path, output: Path, start: float = 0, seconds: float = 10) -> None:
    """Write an animated WebP, at the best quality that fits in 2 MB."""
    with av.open(video) as container:
        frames = [
            frame.to_image(width=WIDTH, height=frame.height * WIDTH // frame.width, interpolation="AREA")
            for frame in container.decode(video=0)
            if start <= frame.time < start + seconds
        ]
    if not frames:
        raise typer.BadParameter(f"{video} ends before {start} s.")
    for quality in (65, 50, 40, 30, 20):
        frames[0].save(
            output, "WEBP", save_all=True, append_images=frames[1:], duration=FRAME_MS, quality=quality, kmax=1
        )
        if output.stat().st_size <= MAX_BYTES:
            print(f"{output}: {output.stat().st_size / 1e6:.2f} MB at quality {quality}.")
            return
    output.unlink()
    raise typer.BadParameter("That does not fit in 2 MB. Give fewer --seconds.")


if __name__ == "__main__":
    typer.run(animate)
