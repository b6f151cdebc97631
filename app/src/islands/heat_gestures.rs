//! Drag, shift-click and arrow keys on the heat map. The checkboxes remain the only record of the selection.

use std::cell::RefCell;

use leptos::prelude::*;
use wasm_bindgen::{JsCast, closure::Closure};
use web_sys::{Element, Event, HtmlInputElement, KeyboardEvent, MouseEvent};

use super::heat_selection::Tally;

struct Cell {
    input: HtmlInputElement,
    column: i64,
    row: i64,
}

struct Grid {
    cells: Vec<Cell>,
    /// The cell on which a drag began, and what was ticked then.
    drag: Option<(usize, Vec<bool>)>,
    last_clicked: Option<usize>,
}

pub(super) fn attach(element: &Element, tally: RwSignal<Option<Tally>>) {
    let grid = Grid { cells: cells(element), drag: None, last_clicked: None };
    grid.make_tab_stop(0);
    tally.set(Some(grid.tally()));
    let grid = RefCell::new(grid);
    let listener = Closure::<dyn Fn(Event)>::new(move |event: Event| {
        let mut grid = grid.borrow_mut();
        grid.handle(&event);
        tally.set(Some(grid.tally()));
    });
    for name in ["mousedown", "mouseover", "click", "keydown"] {
        element.add_event_listener_with_callback(name, listener.as_ref().unchecked_ref()).ok();
    }
    // The listener lives as long as the page.
    listener.forget();
}

fn cells(element: &Element) -> Vec<Cell> {
    let Ok(nodes) = element.query_selector_all("input[type=checkbox]") else { return Vec::new() };
    let inputs = (0..nodes.length()).filter_map(|index| nodes.get(index)?.dyn_into::<HtmlInputElement>().ok());
    inputs.map(|input| Cell { column: number(&input, "data-column"), row: number(&input, "data-row"), input }).collect()
}

fn number(input: &HtmlInputElement, attribute: &str) -> i64 {
    input.get_attribute(attribute).and_then(|value| value.parse().ok()).unwrap_or(0)
}

impl Grid {
    fn handle(&mut self, event: &Event) {
        let target = event.target().and_then(|target| target.dyn_into::<HtmlInputElement>().ok());
        let here = self.cells.iter().position(|cell| Some(&cell.input) == target.as_ref());
        let Some(here) = here else {
            if event.type_() == "mousedown" {
                self.drag = None;
            }
            return;
        };
        if let Some(key) = event.dyn_ref::<KeyboardEvent>() {
            return self.step(here, key);
        }
        let Some(mouse) = event.dyn_ref::<MouseEvent>() else { return };
        match (event.type_().as_str(), &self.drag) {
            ("mousedown", _) => self.drag = Some((here, self.ticked())),
            ("mouseover", Some((start, before))) if mouse.buttons() == 1 => self.tick_between(*start, here, before),
            ("click", _) => {
                if let Some(start) = self.last_clicked.filter(|_| mouse.shift_key()) {
                    self.tick_between(start, here, &self.ticked());
                }
                self.last_clicked = Some(here);
                self.drag = None;
            }
            _ => self.drag = None,
        }
    }

    fn ticked(&self) -> Vec<bool> {
        self.cells.iter().map(|cell| cell.input.checked()).collect()
    }

    /// Ticks the rectangle with these two corners, on top of `before`.
    fn tick_between(&self, start: usize, end: usize, before: &[bool]) {
        let (start, end) = (&self.cells[start], &self.cells[end]);
        let within = |value: i64, a: i64, b: i64| (a.min(b)..=a.max(b)).contains(&value);
        for (cell, was_ticked) in self.cells.iter().zip(before) {
            let inside = within(cell.column, start.column, end.column) && within(cell.row, start.row, end.row);
            cell.input.set_checked(*was_ticked || inside);
        }
    }

    /// Moves the focus to the nearest cell in the arrow's direction, keeping to its line if it can.
    fn step(&self, from: usize, event: &KeyboardEvent) {
        let (across, down) = match event.key().as_str() {
            "ArrowLeft" => (-1, 0),
            "ArrowRight" => (1, 0),
            "ArrowUp" => (0, -1),
            "ArrowDown" => (0, 1),
            _ => return,
        };
        event.prevent_default();
        let origin = &self.cells[from];
        let candidates = self.cells.iter().enumerate().filter_map(|(index, cell)| {
            let (columns, rows) = (cell.column - origin.column, cell.row - origin.row);
            let ahead = columns * across + rows * down;
            let aside = (columns * down + rows * across).abs();
            (ahead > 0).then_some((aside, ahead, index))
        });
        if let Some((_, _, next)) = candidates.min() {
            self.make_tab_stop(next);
            self.cells[next].input.focus().ok();
        }
    }

    /// One Tab enters the grid and one leaves it, however many cells it has.
    fn make_tab_stop(&self, chosen: usize) {
        for (index, cell) in self.cells.iter().enumerate() {
            cell.input.set_tab_index(if index == chosen { 0 } else { -1 });
        }
    }

    fn tally(&self) -> Tally {
        let ticked = self.cells.iter().map(|cell| &cell.input).filter(|input| input.checked());
        ticked.fold(Tally::default(), |sum, input| Tally {
            partitions: sum.partitions + 1,
            files: sum.files + number(input, "data-files").unsigned_abs(),
            saved: sum.saved + number(input, "data-saved").unsigned_abs(),
        })
    }
}
