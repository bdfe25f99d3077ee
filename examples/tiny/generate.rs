//! Turns the syntax into CLIF. Nothing here depends on the backend.

use crate::Result;
use crate::parse::{Expr, Function, Program, Statement};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Block, InstBuilder, MemFlagsData, TrapCode, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module, ModuleError};
use std::collections::HashMap;

/// Each array's storage and length, by name.
type Arrays<'a> = HashMap<&'a str, (DataId, u32)>;

/// Defines the arrays and functions, and returns `main`.
pub fn program(module: &mut dyn Module, program: &Program) -> Result<FuncId> {
    let mut arrays = Arrays::new();
    for &(name, length) in &program.arrays {
        let id = module.declare_data(name, Linkage::Local, true, false)?;
        let mut data = DataDescription::new();
        data.define_zeroinit(8 * length as usize);
        data.set_align(8);
        module.define_data(id, &data)?;
        arrays.insert(name, (id, length));
    }
    // Declaring them all first makes the calls between them near ones.
    let mut main = None;
    for Function { name, params, .. } in &program.functions {
        let id = declare(module, name, params.len(), Linkage::Export)?;
        main = main.or((*name == "main" && params.is_empty()).then_some(id));
    }
    for function in &program.functions {
        define(module, &arrays, function)
            .map_err(|error| format!("in {}: {error}", function.name))?;
    }
    Ok(main.ok_or("there is no `fn main()`")?)
}

fn declare(module: &mut dyn Module, name: &str, params: usize, linkage: Linkage) -> Result<FuncId> {
    let mut signature = module.make_signature();
    signature.params = vec![AbiParam::new(I64); params];
    signature.returns = vec![AbiParam::new(I64)];
    module
        .declare_function(name, linkage, &signature)
        .map_err(|error| match error {
            ModuleError::IncompatibleSignature(..) => {
                format!("{name} does not take {params} arguments").into()
            }
            error => error.into(),
        })
}

fn define(module: &mut dyn Module, arrays: &Arrays, function: &Function) -> Result<()> {
    let id = declare(
        module,
        function.name,
        function.params.len(),
        Linkage::Export,
    )?;
    let mut context = module.make_context();
    context.func.signature = module
        .declarations()
        .get_function_decl(id)
        .signature
        .clone();
    let mut scratch = FunctionBuilderContext::new();
    let builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let mut body = Body {
        module,
        arrays,
        builder,
        variables: HashMap::new(),
    };

    let entry = body.builder.create_block();
    body.builder.append_block_params_for_function_params(entry);
    body.builder.switch_to_block(entry);
    for (name, value) in function
        .params
        .iter()
        .zip(body.builder.block_params(entry).to_vec())
    {
        body.assign(name, value);
    }
    let end = body.builder.create_block();
    body.block(&function.body, end)?;
    body.builder.switch_to_block(end);
    let zero = body.number(0);
    body.builder.ins().return_(&[zero]);
    body.builder.seal_all_blocks();
    body.builder.finalize(body.module.target_config());
    Ok(module.define_function(id, &mut context)?)
}

struct Body<'a> {
    module: &'a mut dyn Module,
    arrays: &'a Arrays<'a>,
    builder: FunctionBuilder<'a>,
    variables: HashMap<&'a str, Variable>,
}

impl<'a> Body<'a> {
    /// Generates statements, and then a jump to `next`.
    fn block(&mut self, statements: &[Statement<'a>], next: Block) -> Result<()> {
        statements
            .iter()
            .try_for_each(|statement| self.statement(statement))?;
        self.builder.ins().jump(next, &[]);
        Ok(())
    }

    fn statement(&mut self, statement: &Statement<'a>) -> Result<()> {
        match statement {
            Statement::Assign(Expr::Variable(name), value) => {
                let value = self.expr(value)?;
                self.assign(name, value);
            }
            Statement::Assign(Expr::Element(name, index), value) => {
                let (address, value) = (self.element(name, index)?, self.expr(value)?);
                self.builder
                    .ins()
                    .store(MemFlagsData::trusted(), value, address, 0);
            }
            Statement::Assign(..) => return Err("only a variable or an element can be set".into()),
            Statement::If(condition, then, otherwise) => {
                let [yes, no, end] = [(); 3].map(|()| self.builder.create_block());
                self.branch(condition, yes, no)?;
                self.block(then, end)?;
                self.builder.switch_to_block(no);
                self.block(otherwise, end)?;
                self.builder.switch_to_block(end);
            }
            Statement::While(condition, body) => {
                let [test, repeat, end] = [(); 3].map(|()| self.builder.create_block());
                self.builder.ins().jump(test, &[]);
                self.builder.switch_to_block(test);
                self.branch(condition, repeat, end)?;
                self.block(body, test)?;
                self.builder.switch_to_block(end);
            }
            Statement::Print(label, value) => {
                let format = self.string(&format!("{}%ld\n", label.replace('%', "%%")))?;
                let value = self.expr(value)?;
                self.call("printf", &[format, value])?;
            }
            Statement::Return(value) => {
                let value = self.expr(value)?;
                self.builder.ins().return_(&[value]);
                let unreachable = self.builder.create_block();
                self.builder.switch_to_block(unreachable);
            }
            Statement::Evaluate(expr) => _ = self.expr(expr)?,
        }
        Ok(())
    }

    /// Ends the block with a branch, and goes on in `yes`.
    fn branch(&mut self, condition: &Expr, yes: Block, no: Block) -> Result<()> {
        let condition = self.expr(condition)?;
        self.builder.ins().brif(condition, yes, &[], no, &[]);
        self.builder.switch_to_block(yes);
        Ok(())
    }

    fn assign(&mut self, name: &'a str, value: Value) {
        let variable = self
            .variables
            .entry(name)
            .or_insert_with(|| self.builder.declare_var(I64));
        self.builder.def_var(*variable, value);
    }

    fn expr(&mut self, expr: &Expr) -> Result<Value> {
        Ok(match expr {
            Expr::Number(number) => self.number(*number),
            Expr::Variable(name) => {
                let variable = self
                    .variables
                    .get(name)
                    .ok_or_else(|| format!("{name} is not set"))?;
                self.builder.use_var(*variable)
            }
            Expr::Element(name, index) => {
                let address = self.element(name, index)?;
                self.builder
                    .ins()
                    .load(I64, MemFlagsData::trusted(), address, 0)
            }
            Expr::Call(name, args) => {
                let args = args
                    .iter()
                    .map(|arg| self.expr(arg))
                    .collect::<Result<Vec<_>>>()?;
                self.call(name, &args)?
            }
            Expr::Binary(operator, operands) => {
                let (left, right) = (self.expr(&operands[0])?, self.expr(&operands[1])?);
                self.binary(operator, left, right)
            }
        })
    }

    fn number(&mut self, number: i64) -> Value {
        self.builder.ins().iconst(I64, number)
    }

    fn binary(&mut self, operator: &str, left: Value, right: Value) -> Value {
        let at = self.builder.ins();
        let condition = match operator {
            "+" => return at.iadd(left, right),
            "-" => return at.isub(left, right),
            "*" => return at.imul(left, right),
            "/" => return at.sdiv(left, right),
            "%" => return at.srem(left, right),
            "==" => IntCC::Equal,
            "!=" => IntCC::NotEqual,
            "<" => IntCC::SignedLessThan,
            "<=" => IntCC::SignedLessThanOrEqual,
            ">" => IntCC::SignedGreaterThan,
            _ => IntCC::SignedGreaterThanOrEqual,
        };
        let holds = at.icmp(condition, left, right);
        self.builder.ins().uextend(I64, holds)
    }

    /// The address of an element. An index out of bounds traps.
    fn element(&mut self, name: &str, index: &Expr) -> Result<Value> {
        let &(id, length) = self
            .arrays
            .get(name)
            .ok_or_else(|| format!("{name} is not an array"))?;
        let (index, length, size) = (
            self.expr(index)?,
            self.number(length.into()),
            self.number(8),
        );
        let inside = self
            .builder
            .ins()
            .icmp(IntCC::UnsignedLessThan, index, length);
        self.builder
            .ins()
            .trapz(inside, TrapCode::HEAP_OUT_OF_BOUNDS);
        let (base, offset) = (self.address(id), self.builder.ins().imul(index, size));
        Ok(self.builder.ins().iadd(base, offset))
    }

    fn string(&mut self, text: &str) -> Result<Value> {
        let id = self.module.declare_anonymous_data(false, false)?;
        let mut data = DataDescription::new();
        data.define([text.as_bytes(), &[0]].concat().into());
        self.module.define_data(id, &data)?;
        Ok(self.address(id))
    }

    fn address(&mut self, id: DataId) -> Value {
        let symbol = self.module.declare_data_in_func(id, self.builder.func);
        self.builder.ins().symbol_value(I64, symbol)
    }

    /// Calls a function of the program, or else of the C library.
    fn call(&mut self, name: &str, args: &[Value]) -> Result<Value> {
        let id = declare(self.module, name, args.len(), Linkage::Import)?;
        let callee = self.module.declare_func_in_func(id, self.builder.func);
        let call = self.builder.ins().call(callee, args);
        Ok(self.builder.inst_results(call)[0])
    }
}
